"""Asking for, renewing and releasing names on one primary per slot."""

import itertools
from collections.abc import Sequence
from typing import Any

from ..._port import all_released
from ..._runtime.clock import DRIFT_RATE, now
from ..._runtime.signal import ignore
from ..admission import clash, countdown_gone
from .batch import Batch, Step
from .eras import no_identity
from .keyspaces import NO_ERA, UNSUBSCRIBED, Keyspace, Runner
from .pushes import Pushes
from .releases import Retries
from .replication import Done, Replication
from .scripts import APPLY, ASK_TOGETHER, RENEW, Script
from .store import GATE, Context, Released, Request
from .transport.call import Failure

BUSY, CLASH, GONE, AGAIN = range(4)
NEVER_OPENS = -1
RECHECK, FORCED = 0, -1
SHARED_CALL = 50  # few enough that Redis works on one call while we fill the next
RENEWALS_PER_CALL = 250  # keeps a script to a few milliseconds
NAMES_PER_CALL = 1000
UNSUBSCRIBED_POLL = 0.05


def trait(request: Request, durable: bool) -> bytes:
    """See lua/include/records.lua."""
    return b"d" if durable else b"f" if request.fixed else b"r"


class Leases:
    def __init__(self, runner: Runner, context: Context) -> None:
        self._runner = runner
        self._new_id = context.ids.new
        self._serials = itertools.count(1)
        self._pushes = Pushes(runner.topology, self._on_push)
        self._durable = context.durable
        self._replicated = context.replicas > 0
        self._applied: Done = self._on_applied
        self._renewed: Done = self._on_renewed
        self.retries = Retries(self.release)
        if self._replicated:
            replication = Replication(context.replicas, context.patience)
            self._applied, self._renewed = replication.then(self._on_applied), replication.then(self._on_renewed)

    def _enter(self, request: Request) -> Keyspace:
        keyspace, request.key = self._runner.locate(request.name)
        request.id = request.id or self._new_id()
        request.place = keyspace
        self._runner.topology.poll_for(request.grace)
        keyspace.requests[request.id] = request
        return keyspace

    def _apply(self, keyspace: Keyspace, request: Request, text: bytes, released: Released | None) -> None:
        """Add an ask or a release to what is about to be sent, so that callers share a script call."""
        batch: Batch | None = keyspace.batch
        step = request, request.key, text, released
        if batch is not None and batch.open:
            # A full server refuses a call that starts with an ask, and a release need not wait for replicas.
            starts_with_ask = batch.steps[0][3] is None
            if (starts_with_ask or not self._replicated) if released is None else not starts_with_ask:
                request.call = batch
                batch.steps.append(step)
                if len(batch.steps) == SHARED_CALL:
                    keyspace.batch = None
                    if batch.link is not None:
                        batch.link.hurry()
                return
        done = self._applied if released is None else self._on_applied
        request.call = batch = Batch(self._runner, APPLY, keyspace, next(self._serials), [step], done)
        self._runner.topology.send(batch)
        keyspace.batch = batch

    def _send_by_keyspace(self, script: Script, steps: list[Step], size: int, done: Done) -> None:
        keyspaces: dict[Keyspace, list[Step]] = {}
        for step in steps:
            keyspaces.setdefault(step[0].place, []).append(step)
        for keyspace, group in keyspaces.items():
            keyspace.batch = None  # later steps must not overtake these
            for at in range(0, len(group), size):
                batch = Batch(self._runner, script, keyspace, next(self._serials), group[at : at + size], done)
                for step in batch.steps:
                    step[0].call = batch
                self._runner.topology.send(batch)

    def ask(self, requests: Sequence[Request], together: bool = False) -> None:
        steps: list[Step] = []
        for r in requests:
            keyspace = r.place or self._enter(r)
            party = b"%d/%d/0" % (r.tokens, r.callers) if r.tokens > 1 else b"-"
            under = _under(r) if r.under else b"-"
            terms = r.id, r.share.text, r.term, r.grace * 1000, trait(r, self._durable)
            text = b"%b %b %d %d %b %b %d %b %d %b" % (*terms, party, r.beat, keyspace.listens, r.ticket, under)
            if together:
                steps.append((r, r.key, text, None))
            else:
                self._apply(keyspace, r, text, None)
        if together:
            self._send_by_keyspace(ASK_TOGETHER, steps, NAMES_PER_CALL, self._applied)

    def _on_applied(self, call: Batch, reply: Any) -> None:
        keyspace, steps = call.keyspace, call.steps
        if type(reply) is Failure:
            self._fail(call, reply)
            return
        if reply[0]:
            _hear(call, reply[0].partition(b"/")[0])
        if len(reply) > len(steps) + 1:
            for message in reply[len(steps) + 1 :]:
                self._on_push(keyspace, message)
        for position, (request, _, _, released) in enumerate(steps, 1):
            answer = reply[position]
            request.reached = True
            if released is not None:
                request.call = None
                if self.retries.pending:
                    self.retries.note_answer(request)
                # The first of two transmissions may have done it, and a valid lease may not have been put back yet.
                released(not answer or call.repeated or request.era not in (NO_ERA, keyspace.era))
            elif request.call is not call or request.id not in keyspace.requests:
                self._superseded(request, call)
            elif type(answer) is not list:
                if request.ticket:
                    self._pushes.probe(keyspace)
                token, reserved = (answer, 1) if type(answer) is int else map(int, answer.split())
                self._grant(request, call, token, reserved, reply[0])
            elif answer[0] == BUSY:
                self._on_busy(request, call, *answer[1:])
            elif answer[0] == AGAIN:
                request.ticket = answer[1]
                self.ask((request,))
            else:
                request.call = None
                request.failed(
                    clash(request.name, answer[1].decode()) if answer[0] == CLASH else countdown_gone(request.name)
                )
        if call.repeated:
            keyspace.recheck_all()  # the lost reply may have carried pushes

    def _grant(self, request: Request, call: Batch, token: int, reserved: int, stamp: bytes) -> None:
        era, _, quiet_ms = stamp.partition(b"/")
        keyspace = call.keyspace
        if era == keyspace.era:
            era = keyspace.era  # one object for all
            if token > keyspace.token:
                keyspace.token = token
        request.era = era
        if quiet_ms and request.grace and request.share.mode != GATE:
            # A holder that this node dropped may have moved to a successor, unless it was still named after that.
            dropped = now() - int(quiet_ms) / 1000 * DRIFT_RATE
            if call.vouched < dropped:
                self._runner.topology.doubt(call.slot, dropped)
                self.ask((request,))
                return
        request.call, request.reserved = None, reserved
        request.granted(token, call.sent, call.vouched)

    def _superseded(self, request: Request, call: Batch) -> None:
        # Its release may have overtaken this call. One that is still unanswered comes after, and must
        # not be forestalled, or it would report a loss.
        if call.detours and request.call is None and request.id not in call.keyspace.requests:
            self.release([request], ignore)

    def _on_busy(self, request: Request, call: Batch, retry_ms: int, ticket: int, recovering_ms: int) -> None:
        # The call stays on the request: a push will name it, and counts from when it was sent.
        retry = retry_ms / 1000
        request.ticket = ticket
        if not request.beat and not call.detours:
            # A refused try left nothing to release.
            del call.keyspace.requests[request.id]
            request.place = request.call = None
        if recovering_ms == NEVER_OPENS:
            request.failed(no_identity(self._runner.topology.endpoint.label))
            return
        if request.beat and call.keyspace.listens == UNSUBSCRIBED:
            retry = min(retry, UNSUBSCRIBED_POLL)
            self._pushes.subscribe(call.keyspace)
        request.busy(retry, recovering_ms / 1000)

    def _on_push(self, keyspace: Keyspace, message: bytes) -> None:
        request_id, serial, news, stamp, *reserved = message.split()
        request = keyspace.requests.get(request_id)
        if request is None:
            return
        call, token = request.call, int(news)
        if token == FORCED:
            request.revoked("it was released by force")
        elif token == RECHECK or self._replicated:
            request.recheck()
        elif call is not None and call.serial == int(serial) and call.script is APPLY:
            request.reached = True
            # Tokens follow the clock, so a deposed primary's last ones must come well before its successor's first.
            if request.grace and self._runner.topology.unconfirmed_for(call) > request.grace / 2:
                request.recheck()
            else:
                self._grant(request, call, token, int(reserved[0]) if reserved else 1, stamp)

    def renew(self, requests: Sequence[Request]) -> None:
        moment = now()
        steps: list[Step] = []
        for r in requests:
            if r.place is None:
                self._enter(r)
            era = r.era if moment < r.valid_until else b"-"
            terms = r.id, r.share.text, r.term, r.grace * 1000, trait(r, self._durable)
            party = b"%d/1/%d" % (r.reserved, r.turn) if r.reserved > 1 or r.turn else b"-"
            steps.append((r, r.key, b"%b %b %d %d %b %b %d %b" % (*terms, party, r.token, era), None))
        self._send_by_keyspace(RENEW, steps, RENEWALS_PER_CALL, self._renewed)

    def _on_renewed(self, call: Batch, reply: Any) -> None:
        if type(reply) is Failure:
            self._fail(call, reply)
            return
        era, refused, sent, vouched = reply[0], set(reply[1:]), call.sent, call.vouched
        _hear(call, era)
        for position, (request, _, _, _) in enumerate(call.steps):
            if request.call is not call:
                self._superseded(request, call)
                continue
            request.call, request.reached = None, True
            if position in refused:
                request.revoked("Redis no longer has it")
            elif era == request.era:
                request.confirmed(sent, vouched)
            elif now() < request.valid_until:
                request.era = era
                request.confirmed(sent, vouched)
            else:
                request.revoked("Redis lost its state, and the lease lapsed before it was put back")

    def _fail(self, call: Batch, failure: Failure) -> None:
        if failure.code == "NOPERM" and len(call.steps) > 1 and call.script is not ASK_TOGETHER:
            # One forbidden name must not fail the others.
            steps = [step for step in call.steps if step[0].call is call]
            self._send_by_keyspace(call.script, steps, 1, call.done)
            return
        for request, _, _, released in call.steps:
            request.reached |= failure.reached or call.repeated
            if released is not None:
                request.call = None
                self.retries.note_failure(request, failure)
                released(failure)
            elif request.call is call:
                request.call = None
                request.failed(failure)

    def listen(self, request: Request) -> None:
        if request.place.link is None:
            self._pushes.subscribe(request.place)

    def release(self, requests: Sequence[Request], done: Released) -> None:
        each = done if len(requests) == 1 else all_released(len(requests), done)
        steps: list[Step] = []
        for request in requests:
            request.place.requests.pop(request.id, None)
            text = _farewell(request) if request.keep_until else request.id
            if each is done:
                self._apply(request.place, request, text, done)
                return
            steps.append((request, request.key, text, each))
        self._send_by_keyspace(APPLY, steps, NAMES_PER_CALL, self._on_applied)


def _hear(call: Batch, era: bytes) -> None:
    keyspace = call.keyspace
    if keyspace.era == NO_ERA:
        keyspace.era = era
    if era == keyspace.era:
        keyspace.heard = call.sent if call.sent < call.vouched else call.vouched
        if not keyspace.marked:
            call.runner.on_use(keyspace)


def _under(request: Request) -> bytes:
    return request.under.id if isinstance(request.under, Request) else request.under or b"-"


def _farewell(request: Request) -> bytes:
    keep = round((request.keep_until - now()) * 1000)
    return b"%b %d" % (request.id, keep) if keep > 0 else request.id
