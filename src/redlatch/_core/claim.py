"""One name as the client sees it, from the first ask to the release.

ASKING -> HELD     a grant that arrives within its window
HELD   -> LOST     Redis no longer has it, or it could not be confirmed in time
any    -> ENDED    released or given up
"""

import math
from enum import Enum, auto
from typing import TYPE_CHECKING

from .._runtime.clock import DRIFT_FIXED, DRIFT_RATE, NEVER, now
from .._runtime.signal import Signal
from .._stores.redis.store import Request
from .._stores.redis.transport.call import Failure
from ..errors import LockUnavailable
from .hold import CLIENT_CLOSED, LEADER_STOPPED, Hold
from .options import Spec

if TYPE_CHECKING:
    from .engine import Engine
    from .watchdog import Bucket

RETRY = 0.05
# Most leases end sooner than this, and so cost the watchdog nothing.
FIRST_VISIT = 0.1


class State(Enum):
    ASKING = auto()
    HELD = auto()
    LOST = auto()
    ENDED = auto()


ASKING, HELD, LOST, ENDED = State


class Claim(Request):
    __slots__ = (
        "bucket",
        "called",
        "ends",
        "engine",
        "expires",
        "failure",
        "granted_at",
        "holds",
        "opens",
        "renew_at",
        "signals",
        "spec",
        "state",
        "trying_since",
        "ttl",
        "visited",
        "window",
    )

    def __init__(self, engine: "Engine", name: str, spec: Spec, waits: bool) -> None:
        if engine.closed or (spec.stopped and spec.stopped()):
            raise LockUnavailable(f"the wait for {name!r} ended: {CLIENT_CLOSED if engine.closed else LEADER_STOPPED}")
        _, self.ttl, window, term, beat = spec.timing(engine.grace)
        Request.__init__(self, name, spec.share, term, beat if waits else 0, engine.grace)
        self.fixed = not spec.renew
        self.window = window
        self.engine = engine
        self.spec = spec
        self.state = ASKING
        self.holds: tuple[Hold, ...] = ()
        self.signals: tuple[Signal, ...] = ()
        self.failure: Failure | None = None
        self.bucket: Bucket | None = None
        self.called = moment = now()  # when the unanswered call was made, else 0
        self.trying_since = 0.0  # when the present run of renewals or failed asks began, else 0
        self.ends = NEVER  # no renewal reaches past this
        self.expires = self.granted_at = self.renew_at = self.visited = self.opens = 0.0
        engine.watchdog.schedule(self, moment + (FIRST_VISIT if window > 3 * FIRST_VISIT else window / 3))

    def changed(self, deadline: float = NEVER, pushed: bool = False) -> Signal:
        """Await it for the next news."""
        signal = Signal(deadline, pushed)
        self.signals += (signal,)
        return signal

    def announce(self) -> None:
        signals, self.signals = self.signals, ()
        for signal in signals:
            signal.set()

    def _count_from(self, sent: float, vouched: float) -> None:
        self.expires = expires = sent + self.term * (DRIFT_RATE / 1000) - DRIFT_FIXED
        until = sent + self.window * DRIFT_RATE - DRIFT_FIXED
        if vouched < sent and (grace := self.grace):
            until = min(until, vouched + grace * DRIFT_RATE - DRIFT_FIXED)
        self.renew_at = until - self.window * 0.66
        self.valid_until = until if until < expires else expires
        self.called = self.trying_since = 0.0
        self.failure = None

    def granted(self, token: int, sent: float, vouched: float) -> None:
        if self.state is not ASKING:
            return
        failing_since, slow = self.trying_since, self.failure
        self._count_from(sent, vouched)
        moment = now()
        if moment >= self.valid_until:
            # After a pause the next ask will do. Twice in a row, Redis is too far away for this lease.
            self.valid_until, self.trying_since = 0.0, failing_since
            self.failure = Failure(f"Redis answers more slowly than a lease's window of {self.window:g} s")
            self._note_failure(announce=slow is not None)
            return
        self.token = token
        self.start_at(moment)
        self.state = HELD
        if self.ticket or slow:
            self.engine.watchdog.schedule(self, min(moment + FIRST_VISIT, self.renew_at))
        self.announce()

    def start_at(self, moment: float) -> None:
        """From when min_hold, max_hold and a fixed ttl count."""
        spec = self.spec
        self.granted_at = moment
        if not spec.renew or spec.max_hold != NEVER:
            self.ends = moment + (spec.max_hold if spec.renew else self.ttl)

    def busy(self, retry: float, recovering: float) -> None:
        if self.state is not ASKING:
            return
        moment = now()
        news = not self.visited or self.failure is not None or (recovering and not self.opens)
        self.opens = moment + recovering if recovering else 0.0
        self.failure = None
        self.called = self.trying_since = 0.0
        self.visited = moment
        if self.beat:
            # renew_at holds a prod that came while the call was on its way.
            self.engine.watchdog.schedule_after(self, 0.0 if self.renew_at < 0 else retry)
        self.renew_at = 0.0
        if news:
            self.announce()

    def confirmed(self, sent: float, vouched: float) -> None:
        if self.state is not HELD:
            return
        if now() >= self.expires:
            self.lose("it expired before Redis confirmed it")
            return
        prodded = self.renew_at < 0
        self._count_from(sent, vouched)
        if prodded:
            self.renew_at = 0.0
        self.engine.watchdog.schedule(self, min(max(self.renew_at, sent + self.window / 10), self.valid_until))
        if self.signals:
            self.announce()

    def revoked(self, reason: str) -> None:
        if self.state is HELD:
            self.lose(reason)
            self.engine.end([self])
        else:
            self.recheck()

    def failed(self, failure: Failure) -> None:
        if self.state is ASKING or self.state is HELD:
            self.failure = failure
            self._note_failure(announce=True)

    def _note_failure(self, announce: bool) -> None:
        self.called = self.renew_at = 0.0
        self.trying_since = self.trying_since or now()
        self.engine.watchdog.schedule_after(self, min(RETRY, self.window / 10))
        if announce:
            self.announce()

    def recheck(self) -> None:
        if self.state is ASKING or self.state is HELD:
            self.renew_at = -1.0
            if not self.called:
                self.engine.watchdog.schedule(self, now())

    def retime(self, ttl: float) -> None:
        """Take a new ttl. A shorter one binds at once, for Redis may apply it before it answers."""
        moment, grace = now(), self.grace
        self.ttl = ttl
        self.window = min(ttl, grace or ttl)
        if not self.spec.renew:
            self.ends = min(moment + ttl, self.granted_at + self.spec.max_hold)
        self.expires = min(self.expires, moment + ttl * DRIFT_RATE - DRIFT_FIXED)
        self.valid_until = min(self.valid_until, self.expires)
        self.term = int(ttl * 1000)

    def shorten_term(self, moment: float) -> None:
        self.term = max(math.ceil(min(self.ttl, self.ends - moment) * 1000), 1)

    def lose(self, reason: str, tell: bool = True) -> None:
        """Final. The name is left taken until its holder lets go or it expires: the work may still be running."""
        self.valid_until = 0.0
        self.state = LOST
        self.engine.watchdog.schedule(self, self.expires + self.window / 20 + RETRY)
        for hold in self.holds:
            hold.lose(reason, tell)
        self.announce()
