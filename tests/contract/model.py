"""What the scripts should do to one name, in plain Python. Times are whole seconds."""

from dataclasses import dataclass, field

GRANTED, BUSY, CLASH, GONE = "granted", "busy", "clash", "gone"
EXCLUSIVE, READ, PERMIT, GATE = "xspg"
KINDS = {EXCLUSIVE: "lock", READ: "lock", PERMIT: "semaphore", GATE: "countdown"}


@dataclass(frozen=True)
class Request:
    id: str
    name: str
    mode: str = EXCLUSIVE
    weight: int = 1
    limit: int = 1
    ttl: int = 15
    waits: bool = False
    ticket: int = 0
    under: str | None = None  # a reader's own write lease, or a countdown's run


@dataclass(frozen=True)
class Release:
    id: str
    name: str
    keep: int = 0


@dataclass
class Entry:
    request: Request
    deadline: int
    serial: int
    ticket: int = 0


@dataclass
class Countdown:
    total: int
    run: str
    ends: int = 0
    counted: dict = field(default_factory=dict)  # what each count left

    @property
    def left(self):
        return self.total - len(self.counted)


class Name:
    def __init__(self, now):
        self.now = now
        self.holders = {}
        self.queue = {}
        self.countdown = None
        self.lapsed_waiters = set()
        self.grants = []  # (id, the serial that its push names, if a push tells of it), in order

    def pass_time(self, seconds):
        """Nothing runs on the server meanwhile: the queue moves when a script next touches the name."""
        self.now += seconds
        self.lapsed_waiters |= {key for key, entry in self.queue.items() if entry.deadline < self.now}
        self.holders = {key: entry for key, entry in self.holders.items() if entry.deadline > self.now}
        self.queue = {key: entry for key, entry in self.queue.items() if entry.deadline > self.now}
        if self.countdown and self.countdown.ends < self.now:
            self.countdown = None

    @property
    def writer(self):
        return next((key for key, entry in self.holders.items() if entry.request.mode == EXCLUSIVE), None)

    @property
    def waiters(self):
        return sorted(self.queue, key=lambda key: self.queue[key].ticket)

    def _is_other_than(self, kind):
        kinds = {KINDS[entry.request.mode] for entry in [*self.holders.values(), *self.queue.values()]}
        return bool((kinds | {"countdown"} if self.countdown else kinds) - {kind})

    def _admits(self, request):
        if request.mode == GATE:
            return self.countdown.left == 0
        if request.mode == READ:
            return self.writer in (None, request.under)
        if request.mode == EXCLUSIVE:
            return not self.holders
        return sum(entry.request.weight for entry in self.holders.values()) + request.weight <= request.limit

    def _grant(self, entry, pushed):
        self.grants.append((entry.request.id, entry.serial if pushed else None))
        if entry.request.mode != GATE:
            self.holders[entry.request.id] = entry

    def advance(self, asker=None):
        for key in self.waiters:
            request = self.queue[key].request
            if request.mode == GATE and not self.countdown:
                del self.queue[key]
            elif self._admits(request):
                self._grant(self.queue.pop(key), pushed=key != asker)
            else:
                break

    def verdict(self, request):
        """For a request that is neither holding nor queued."""
        if self._is_other_than(KINDS[request.mode]):
            return CLASH
        if request.mode == GATE and not (self.countdown and self.countdown.run == request.under):
            return GONE
        downgrades = self.writer is not None and self.writer == request.under
        return GRANTED if self._admits(request) and (downgrades or not self.queue) else BUSY

    def ask(self, request, serial, ticket):
        """`ticket` is the place that a newcomer gets, which must be the last."""
        if self._prolong(request.id, serial, request.ttl):
            return GRANTED
        if (queued := self.queue.get(request.id)) and queued.serial > serial:
            return BUSY
        if queued:
            del self.queue[request.id]
        else:
            self.advance()
        assert not ticket or queued or request.ticket or all(each.ticket < ticket for each in self.queue.values())
        entry = Entry(request, self.now + request.ttl, serial, queued.ticket if queued else request.ticket or ticket)
        verdict = self.verdict(request)
        if verdict == GRANTED:
            self._grant(entry, pushed=False)
        elif verdict == BUSY and request.waits:
            self.queue[request.id] = entry
            if self.countdown:
                self.countdown.ends = max(self.countdown.ends, entry.deadline)
            self.advance(asker=request.id)
            return BUSY if request.id in self.queue else GRANTED
        return verdict

    def _prolong(self, request_id, serial, ttl):
        """A request that a later one has overtaken changes nothing."""
        holder = self.holders.get(request_id)
        if holder and holder.serial <= serial:
            holder.serial, holder.deadline = serial, self.now + ttl
        return holder is not None

    def renew(self, request, serial):
        held = self._prolong(request.id, serial, request.ttl)
        if held and self.holders[request.id].serial == serial:
            self.advance()
        return held

    def release(self, request_id, serial, keep):
        known = request_id in self.holders or request_id in self.queue
        if keep and request_id in self.holders:
            holder = self.holders[request_id]
            holder.serial, holder.deadline = serial, self.now + keep
        else:
            self.holders.pop(request_id, None)
            self.queue.pop(request_id, None)
        self.advance()
        return known

    def force(self, victims, countdown_too):
        released = sum(self.holders.pop(key, None) is not None for key in list(victims))
        if countdown_too and self.countdown:
            self.countdown, released = None, released + 1
        self.advance()
        return released

    def count(self, action, call_id, total, run, ttl, keep, new_run):
        self.advance()
        if self._is_other_than("countdown"):
            return (CLASH,)
        if run and not (self.countdown and self.countdown.run == run):
            return (GONE,)
        if self.countdown and self.countdown.total != total:
            return ("differs",)
        if action == "peek" and not self.countdown:
            return "ok", total, None
        countdown = self.countdown = self.countdown or Countdown(total, new_run, self.now + keep)
        if call_id in countdown.counted:
            return "ok", countdown.counted[call_id], countdown.run
        if action != "peek" and countdown.left:
            if action == "count":
                countdown.counted[call_id] = countdown.left - 1
            countdown.ends = self.now + (ttl if countdown.left else keep)
        self.advance()
        return "ok", countdown.left, countdown.run
