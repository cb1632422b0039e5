"""A network at the port: it delays calls and reports, and loses them while it is cut. Each way keeps its order."""

from collections import deque
from functools import partial

from redlatch._port import NOBODY, TIME_UP, Events, Failure, Handle
from redlatch._runtime.signal import Signal, ignore, start

SILENCE = Failure("the wire is cut")


class Line(Handle, Events):
    """A handle of the wire's. It hears the far store's reports, and passes on those that still hold on arrival."""

    def __init__(self, wire, name, events, queues, new_far_handle):
        self.name, self.events, self.queues = name, events, queues
        self._wire, self._new_far_handle = wire, new_far_handle
        self.far = new_far_handle(self)
        self.asked = self.told_of_grant = self.broken = False
        self.reservation = self._grant = None
        self.valid_until = 0.0
        self.renewals_sent = self.renewals_landed = 0

    def queued(self, paused_until):
        self._wire.reply(lambda: self.events.queued(paused_until), can_be_lost=True)

    def granted(self, holder_id, token, valid_until):
        self._grant = holder_id, token
        self.renewed(valid_until)

    def renewed(self, valid_until):
        self._wire.reply(partial(self._confirm, valid_until, self.renewals_landed), can_be_lost=True)

    def _confirm(self, valid_until, renewals):
        if renewals < self.renewals_sent:
            return
        self.valid_until = valid_until
        if self.told_of_grant:
            self.events.renewed(valid_until)
        elif valid_until > self._wire.world.now:
            self.told_of_grant = True
            self.events.granted(*self._grant, valid_until)

    def failed(self, failure):
        self._wire.reply(lambda: self.events.failed(failure))

    def lost(self, reason):
        self.broken = self.told_of_grant and reason != TIME_UP
        self._wire.reply(lambda: self.told_of_grant and self.events.lost(reason))

    def ended(self):
        self._wire.reply(self._end)

    def _end(self):
        if self.told_of_grant:
            self.events.ended()
        elif self.events is not NOBODY:  # its grant came and went unseen
            self.far, self.asked = self._new_far_handle(self), False
            if self.reservation:
                self._wire.reserve(self, *self.reservation)
            self._wire.ask((self,))


class Wire:
    """A `Store` in front of another. Each message takes up to `delay`, and a cut is noticed after `patience`."""

    def __init__(self, far, process, delay, patience):
        self.world = process.world
        self._far, self._process, self._delay, self._patience = far, process, delay, patience
        self.lines = {}
        self._requests, self._replies = deque(), deque()
        self._unanswered = {}
        self._counted = {}
        self._no_requests_until = self._no_replies_until = 0.0

    def cut(self, seconds, requests_pass):
        """A request that does not pass lands when the cut is over, however stale it is by then."""
        self._no_replies_until = max(self._no_replies_until, self.world.now + seconds)
        if not requests_pass:
            self._no_requests_until = self._no_replies_until
        self.world.at(self.world.now + self._patience, self._notice_silence, self._process)

    def _notice_silence(self):
        if self.world.now >= self._no_replies_until:
            self.confirm(list(self.lines))
            return
        self.world.at(self.world.now + self._patience, self._notice_silence, self._process)
        for line in list(self.lines):
            line.events.failed(SILENCE)
        for call in list(self._unanswered):
            self._answer(call, SILENCE)

    def _arrival(self, not_before):
        return max(self.world.now, not_before) + self._delay * self.world.random.random()

    def _send(self, request):
        self._requests.append(request)
        self.world.at(self._arrival(self._no_requests_until), lambda: self._requests.popleft()())

    def _send_for(self, method, lines):
        self._send(lambda: method([line.far for line in lines]))

    def reply(self, report, can_be_lost=False):
        if not (can_be_lost and self.world.now < self._no_replies_until):
            self._replies.append(report)
            self.world.at(self._arrival(self._no_replies_until), lambda: self._replies.popleft()(), self._process)

    def _call(self, request, done):
        self._unanswered[call := object()] = done
        self._send(lambda: request(lambda outcome: self.reply(partial(self._answer, call, outcome))))

    def _answer(self, call, outcome):
        self._unanswered.pop(call, ignore)(outcome)

    async def _question(self, method, *arguments):
        self._call(lambda done: start(method(*arguments), done), (answered := Signal()).set)
        if (answer := await answered) is SILENCE:
            raise SILENCE.error()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def new_handle(self, name, ask, events, queues, under):
        under = under.far if isinstance(under, Handle) else under
        return Line(self, name, events, queues, lambda line: self._far.new_handle(name, ask, line, queues, under))

    def ask(self, lines, together=False):
        for line in lines:
            line.asked, self.lines[line] = True, None
        self._send_for(self._far.ask, lines)

    def release(self, lines, done):
        asked = [line for line in lines if line in self.lines]
        for line in lines:
            line.events = NOBODY
            self.lines.pop(line, None)

        def land(answer):
            # The far store has let go of a lease that it reported lost, and would not report that again.
            broken = any(line.broken for line in asked)
            self._far.release([line.far for line in asked], lambda unbroken: answer(unbroken and not broken))

        if asked:
            self._call(land, done)
        else:
            done(True)

    def confirm(self, lines):
        self._send_for(self._far.confirm, lines)

    def renew(self, lines):
        def land():
            for line in lines:
                line.renewals_landed += 1
            self._far.renew([line.far for line in lines])

        for line in lines:
            line.renewals_sent += 1
        self._send(land)

    def set_ttl(self, line, ttl):
        line.valid_until = min(line.valid_until, self._far.set_ttl(line.far, ttl))
        return line.valid_until

    def limit(self, line, ends):
        self._far.limit(line.far, ends)

    def keep(self, line, until):
        self._far.keep(line.far, until)

    def abandon(self, line):
        self._far.abandon(line.far)

    def reserve(self, line, tokens, callers):
        line.reservation = tokens, callers
        if line.asked:
            self._send(lambda: self._far.reserve(line.far, tokens, callers))
        else:
            self._far.reserve(line.far, tokens, callers)

    def reserved(self, line):
        return self._far.reserved(line.far)

    def narrow(self, line, token, turn):
        self._send(lambda: self._far.narrow(line.far, token, turn))

    def take_place_of(self, line, granted):
        self._far.take_place_of(line.far, granted.far)

    def publish(self, line, result, keep):
        return self._question(self._far.publish, line.far, result, keep)

    def countdown(self, name, action, call_id, *terms):
        async def count_once():
            again = self._counted.setdefault(call_id, mine := object()) is not mine
            return await self._far.countdown(name, "peek" if again and action == "count" else action, call_id, *terms)

        return self._question(count_once)

    @property
    def busy(self):
        return bool(self._requests or self._unanswered)

    def __getattr__(self, name):
        method = getattr(self._far, name)
        asks = name in ("open", "prepare", "status", "statuses", "load", "force_release", "fetch")
        return partial(self._question, method) if asks else method
