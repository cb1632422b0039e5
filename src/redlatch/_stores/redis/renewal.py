"""Keeping one request alive on Redis: a waiter's heartbeats, a holder's renewals, and how long a lease is valid.

ASKING -> WAITING            its first ask did not get the name, and it asks again
ASKING, WAITING -> HELD      a grant that arrives within its window
ASKING, WAITING -> REFUSED   it does not queue, and its try was refused or failed
HELD -> LOST                 Redis no longer has it, or it could not be confirmed in time
any -> ENDED                 released, or lost and expired
"""

import math
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from ..._port import NOBODY, TIME_UP, Events, Failure, Handle, Released
from ..._runtime import clock
from ..._runtime.clock import DRIFT_FIXED, DRIFT_RATE, NEVER
from ..._runtime.signal import ignore
from ..._runtime.wheel import GRAIN, Bucket, Wheel
from .store import Backend, Context, Request, Share
from .transport.call import MIGRATING

RETRY = 0.05
# Most leases end sooner than this, and so cost the watchdog nothing.
FIRST_VISIT = 0.1
# A holder is told this long before its lease ends, so that a late timer is still in time.
LONGEST_NOTICE = 0.1


class State(Enum):
    ASKING = auto()
    WAITING = auto()
    REFUSED = auto()
    HELD = auto()
    LOST = auto()
    ENDED = auto()


class Action(Enum):
    REST = auto()
    ASK = auto()
    RENEW = auto()
    AWAIT_RENEWAL = auto()
    DECLARE_LOST = auto()
    RELEASE = auto()


ASKING, WAITING, REFUSED, HELD, LOST, ENDED = State
WANTING = ASKING, WAITING
REST, ASK, RENEW, AWAIT_RENEWAL, DECLARE_LOST, RELEASE = Action


class Terms(NamedTuple):
    """What all requests with one `Ask` have in common."""

    watchdog: "Watchdog"
    share: Share
    fixed: bool
    grace: float
    ttl: float
    window: float  # how long a lease is valid without confirmation
    term: int  # `ttl` in milliseconds
    beat: int  # milliseconds between a waiter's heartbeats

    @classmethod
    def of(cls, watchdog: "Watchdog", share: Share, fixed: bool, grace: float, ttl: float) -> "Terms":
        window = min(ttl, grace or ttl)
        return cls(watchdog, share, fixed, grace, ttl, window, int(ttl * 1000), int(window * 333))


class KeptRequest(Request, Handle):
    """The Redis store's handle. It turns a backend's answers into the port's events."""

    __slots__ = (
        "bucket",
        "ends",
        "events",
        "expires",
        "failure",
        "in_flight",
        "last_try",
        "stale",
        "state",
        "terms",
        "trusted_until",
        "trying_since",
    )

    def __init__(self, name: str, terms: Terms, events: Events, queues: bool) -> None:
        _, share, fixed, grace, _, _, term, beat = self.terms = terms
        Request.__init__(self, name, share, term, beat if queues else 0, grace)
        self.fixed = fixed
        self.events = events
        self.state = ASKING
        self.bucket: Bucket | None = None
        self.failure: Failure | None = None  # of the last call
        self.stale = False  # something may have changed since the last call was sent
        self.in_flight: float | None = None  # when the unanswered call was sent
        self.trying_since: float | None = None  # when the present run of attempts to renew began
        self.ends = NEVER  # no renewal reaches past this
        # `valid_until` is the earlier of when Redis may drop the lease, and when its window closes.
        self.expires = self.trusted_until = self.last_try = 0.0

    def _count_from(self, sent: float, vouched: float) -> None:
        self.expires = expires = sent + self.term * (DRIFT_RATE / 1000) - DRIFT_FIXED
        until = sent + self.terms.window * DRIFT_RATE - DRIFT_FIXED
        if vouched < sent and (grace := self.grace):
            until = min(until, vouched + grace * DRIFT_RATE - DRIFT_FIXED)
        self.trusted_until = until
        self.valid_until = until if until < expires else expires
        self.in_flight = self.trying_since = self.failure = None

    @property
    def _renew_at(self) -> float:
        return self.trusted_until - self.terms.window * 0.66

    def granted(self, token: int, sent: float, vouched: float) -> None:
        if self.state not in WANTING:
            return
        earlier = self.failure
        self._count_from(sent, vouched)
        self.stale = False
        moment = clock.now()
        if moment >= self.valid_until:
            self.valid_until = 0.0
            slow = Failure(f"Redis answers more slowly than a lease's window of {self.terms.window:g} s")
            # After a pause the next ask will do. Twice in a row, Redis is too far away for this lease.
            (self._try_again if earlier is None else self.failed)(slow)
            return
        if self.state is WAITING:
            self.terms.watchdog.wheel.schedule(self, min(moment + FIRST_VISIT, self._renew_at))
        self.token, self.state = token, HELD
        try:
            self.events.granted(self.id, token, self.valid_until)
        except BaseException:
            # A signal handler's. Nothing else would say it again, and the grant would be renewed for nobody.
            self.events.granted(self.id, token, self.valid_until)
            raise

    def busy(self, retry: float, recovering: float) -> None:
        if self.state not in WANTING:
            return
        self.in_flight = self.trying_since = self.failure = None
        if self.beat:
            self.state = WAITING
            self.terms.watchdog.wheel.schedule_after(self, 0.0 if self.stale else retry)
        self.stale = False
        self.events.queued(clock.now() + recovering if recovering else None)
        self._end_try()

    def _end_try(self) -> None:
        # Only once the core has heard, so that it is asked again if a signal handler's exception comes between.
        if self.state in WANTING and not self.beat:
            self.state = REFUSED

    def confirmed(self, sent: float, vouched: float) -> None:
        if self.state is not HELD:
            return
        if clock.now() >= self.expires:
            self.lose("it expired before Redis confirmed it")
            return
        self._count_from(sent, vouched)
        soonest = sent + self.terms.window / 10
        visit = soonest if self.stale else max(self._renew_at, soonest)
        self.terms.watchdog.wheel.schedule(self, min(visit, self.valid_until))
        self.events.renewed(self.valid_until)

    def revoked(self, reason: str) -> None:
        if self.state is HELD:
            self.lose(reason)
            self.terms.watchdog.let_go([self])
        else:
            self.recheck()

    def failed(self, failure: Failure) -> None:
        if self.state in WANTING or self.state is HELD:
            self._try_again(failure)
            self.events.failed(failure)
            self._end_try()

    def _try_again(self, failure: Failure) -> None:
        self.failure, self.in_flight, self.stale = failure, None, False
        if self.state is ASKING:
            self.state = WAITING
        if self.trying_since is None:
            self.trying_since = clock.now()
        self.terms.watchdog.wheel.schedule_after(self, min(RETRY, self.terms.window / 10))

    def recheck(self) -> None:
        if self.state in WANTING or self.state is HELD:
            self.stale = True
            if self.in_flight is None:
                self.terms.watchdog.wheel.schedule(self, clock.now())

    def set_ttl(self, ttl: float) -> None:
        """A shorter one binds at once, for Redis may apply it before it answers."""
        self.terms = Terms.of(self.terms.watchdog, self.share, self.fixed, self.grace, ttl)
        self.term = self.terms.term
        self.expires = min(self.expires, clock.now() + ttl * DRIFT_RATE - DRIFT_FIXED)
        self.valid_until = min(self.valid_until, self.expires)

    def abandon(self) -> None:
        if self.state is HELD:
            self.valid_until = 0.0
            self.state = LOST
            self.terms.watchdog.wheel.schedule(self, self.expires + self.terms.window / 20 + RETRY)

    def lose(self, reason: str) -> None:
        self.events.lost(reason)
        self.abandon()

    def next_action(self, moment: float) -> tuple[Action, float]:
        """What the watchdog must do now, and when it must look again. This changes nothing."""
        window, patience = self.terms.window, self.terms.watchdog.patience
        # Every call is answered or failed by then, unless a signal handler's exception ate the answer.
        awaited = self.in_flight is not None and moment < self.in_flight + 4 * patience
        if self.state in WANTING:
            return REST if awaited else ASK, moment + window / 3 + GRAIN
        if self.state is not HELD:
            return RELEASE if self.state is LOST else REST, NEVER

        notice = window / 20 if window < 20 * LONGEST_NOTICE else LONGEST_NOTICE
        due = min(self._renew_at, self.expires - notice)
        if moment + GRAIN < due and not self.stale and self.trying_since is None:
            return REST, due
        # A lapse is a loss only if Redis was asked and did not confirm; not if we were paused,
        # and not while Redis itself says that the slot is being moved.
        moving = self.failure is not None and self.failure.code == MIGRATING
        allowed = window + patience if moving else min(window / 2, patience)
        limit = min(max(self.valid_until, self.start_of_attempts(moment) + allowed), self.expires) - notice
        if moment + GRAIN >= limit:
            return DECLARE_LOST, NEVER
        return AWAIT_RENEWAL if awaited else RENEW, min(limit, moment + window / 6 + GRAIN)

    def start_of_attempts(self, moment: float) -> float:
        """A gap in the watchdog's own visits shows a pause, after which Redis gets its full time to answer."""
        paused = self.failure is None and moment - self.last_try > self.terms.window / 3
        return moment if self.trying_since is None or paused else self.trying_since

    def cause_of_loss(self, moment: float) -> str:
        if self.ends - moment < self.terms.window / 10 + 2 * GRAIN:
            return TIME_UP
        if self.failure is not None:
            return f"it could not be renewed: {self.failure.message}"
        if self.in_flight is not None:
            return "Redis did not confirm it in time"
        return "it expired while this process was paused or its event loop was not running"


class Watchdog:
    """Visits a client's requests when they are due, and sends what they need in batches."""

    def __init__(self, backend: Backend, context: Context) -> None:
        self.wheel: Wheel[KeptRequest] = Wheel(context.reactor, self.visit)
        self.patience = context.patience
        self._backend = backend

    def visit(self, requests: Iterable[KeptRequest]) -> None:
        moment = clock.now()
        renewals, asks, expired = [], [], []
        for request in requests:
            if request.state is HELD:
                self._backend.listen(request)
            action, again = request.next_action(moment)
            if again != NEVER:
                self.wheel.schedule(request, again)
            if action is RENEW or action is AWAIT_RENEWAL:
                request.trying_since, request.last_try = request.start_of_attempts(moment), moment
            if action is RENEW:
                request.in_flight, request.stale = moment, False
                if request.ends != NEVER:
                    request.term = max(math.ceil(min(request.terms.ttl, request.ends - moment) * 1000), 1)
                renewals.append(request)
            elif action is ASK:
                request.in_flight, request.stale = moment, False
                asks.append(request)
            elif action is DECLARE_LOST:
                request.lose(request.cause_of_loss(moment))
            elif action is RELEASE:
                expired.append(request)
        if renewals:
            self._backend.renew(renewals)
        if asks:
            self._backend.ask(asks)
        if expired:
            self.let_go(expired)

    def release(self, requests: Sequence[KeptRequest], done: Released) -> None:
        known = []
        for request in requests:
            if request.state is not ENDED:
                request.valid_until = 0.0
                request.state = ENDED
                request.events = NOBODY
                self.wheel.cancel(request)
                if request.place is not None:
                    known.append(request)
        if known:
            self._backend.release(known, done)
        else:
            done(True)

    def let_go(self, lost: Sequence[KeptRequest]) -> None:
        for request in lost:
            request.events.ended()
        self.release(lost, ignore)
