"""One request's votes on the nodes of a quorum."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Protocol

from ..._runtime.clock import NEVER, now
from ..._runtime.reactor import Reactor
from .node import NodeStore
from .store import Request
from .transport.call import Failure

SHORTEST_PAUSE = 0.005
DECIDING_VOTES = 0.5  # how much longer we wait for nodes that could still make a majority
TRIES_AFTER_SPLIT = 4


@dataclass(eq=False)
class Member:
    store: NodeStore
    failure: Failure | None  # None while it is up
    admitted: bool = False  # seen to be a server of its own, so that its vote may count
    greet_at: float = 0.0


class Nodes(Protocol):
    """What a ballot needs of the quorum."""

    members: list[Member]
    majority: int
    round_trip: float
    reactor: Reactor
    new_id: Callable[[], bytes]

    def usable(self) -> list[Member]: ...
    def no_majority(self, down: list[Failure], busy: list[str]) -> Failure: ...
    def ask(self, requests: Sequence[Request]) -> None: ...
    def send_renewals(self, votes: list["Vote"]) -> None: ...
    def send_releases(self, votes: list["Vote"]) -> None: ...


class Phase(Enum):
    """Which votes are being counted."""

    IDLE = auto()  # none, and there is no majority
    ASKING = auto()
    AGREEING = auto()  # a majority has granted, and is being brought to one token
    WON = auto()  # none
    RENEWING = auto()


class Verdict(Enum):
    PENDING = auto()
    YES = auto()
    NO = auto()
    DOWN = auto()


PENDING, YES, NO, DOWN = Verdict


class Vote(Request):
    """The request as one node sees it."""

    __slots__ = ("ballot", "failure", "member", "opens", "retry_at", "sent", "verdict")

    def __init__(self, ballot: "Ballot", member: Member) -> None:
        request = ballot.request
        super().__init__(request.name, request.share, request.term, request.beat, request.grace)
        self.id, self.ticket, self.under = request.id, request.ticket, request.under
        self.fixed = request.fixed
        self.ballot: Ballot | None = ballot
        self.member = member
        self.verdict = PENDING
        self.failure: Failure | None = None
        self.sent = self.retry_at = self.opens = 0.0

    def _cast(self, verdict: Verdict) -> None:
        self.verdict = verdict
        if self.ballot is not None:
            self.ballot.recount()

    def granted(self, token: int, sent: float, vouched: float) -> None:
        ballot = self.ballot
        if ballot is not None and ballot.won:
            # A grant that came after a lapse does not show that the lease is unbroken.
            if now() >= ballot.request.valid_until:
                self.era = b"0"
            return
        self.token, self.sent = token, sent
        self._cast(YES)

    def busy(self, retry: float, recovering: float) -> None:
        self.retry_at = now() + retry
        self.opens = now() + recovering if recovering else 0.0
        if self.ballot is not None and not self.ballot.won:
            self._cast(NO)

    def confirmed(self, sent: float, vouched: float) -> None:
        self.sent = sent
        self._cast(YES)

    def revoked(self, reason: str) -> None:
        if self.verdict is YES:
            self.recheck()
        self.retry_at = 0.0
        self._cast(NO)

    def failed(self, failure: Failure) -> None:
        self.failure = failure
        if not failure.lasting:
            self.member.failure = failure
        self._cast(DOWN)

    def recheck(self) -> None:
        if self.ballot is not None:
            self.ballot.request.recheck()


class Ballot:
    """Each node queues and hands over on its own, and whoever has a majority holds the name."""

    __slots__ = (
        "most_yielded",
        "pause",
        "phase",
        "quorum",
        "reported",
        "request",
        "round",
        "splits",
        "token",
        "votes",
        "yielding",
    )

    def __init__(self, quorum: Nodes, request: Request) -> None:
        self.quorum = quorum
        self.request = request
        self.phase = Phase.IDLE
        self.token = self.round = self.splits = self.most_yielded = 0
        self.pause: float | None = None  # before a minority is given back
        self.reported = self.yielding = False
        self.votes: list[Vote] = []
        self._fresh_votes()

    @property
    def won(self) -> bool:
        return self.phase is not Phase.IDLE and self.phase is not Phase.ASKING

    def _stop_counting(self) -> None:
        self.phase = Phase.WON if self.won else Phase.IDLE

    def _fresh_votes(self) -> None:
        # A released id is never used again, for its release may still be on its way.
        self.request.id = self.quorum.new_id()
        self.votes = [Vote(self, member) for member in self.quorum.members]

    def withdraw(self) -> list[Vote]:
        """End the ballot, and give the votes that need a release."""
        self._stop_counting()
        for vote in self.votes:
            vote.ballot, vote.keep_until = None, self.request.keep_until
        return [vote for vote in self.votes if vote.place is not None]

    def begin_asking(self) -> list[Vote]:
        self.yielding &= not self.won
        self.phase, self.reported = Phase.ASKING, False
        self.round += 1
        return self._begin()

    def begin_renewing(self, token: int, phase: Phase = Phase.RENEWING) -> list[Vote]:
        self.phase = phase
        for vote in self.votes:
            vote.token, vote.valid_until = token, self.request.valid_until
            vote.reserved, vote.turn = self.request.reserved, self.request.turn
        return self._begin()

    def _begin(self) -> list[Vote]:
        usable, called = self.quorum.usable(), []
        for vote in self.votes:
            vote.term, vote.tokens, vote.callers = self.request.term, self.request.tokens, self.request.callers
            if vote.member in usable or (self.won and vote.reached):
                vote.verdict = PENDING
                called.append(vote)
            else:
                vote.verdict, vote.failure = DOWN, vote.member.failure
        return called

    def recount(self) -> None:
        if self.phase is Phase.ASKING:
            self._count_grants()
        elif self.phase is Phase.AGREEING:
            self._count_agreements()
        elif self.phase is Phase.RENEWING:
            self._count_renewals()

    def _with(self, verdict: Verdict) -> list[Vote]:
        return [vote for vote in self.votes if vote.verdict is verdict]

    def _count_grants(self) -> None:
        majority, granted = self.quorum.majority, self._with(YES)
        if len(granted) >= majority:
            self._win(granted)
            return
        pending, refused = self._with(PENDING), self._with(NO)
        if len(granted) + len(pending) + len(refused) < majority:
            self._give_up()
        elif len(granted) + len(pending) >= majority and not self.reported:
            if len(granted) + len(refused) >= majority:
                self._wait_for_stragglers(DECIDING_VOTES)
        elif self.request.beat:
            self._wait(granted, refused)
        elif pending:
            self._wait_for_stragglers(0.0)
        elif granted and self.splits < TRIES_AFTER_SPLIT and not self._recovering():
            # Simultaneous tries may have split the nodes, leaving the name with nobody.
            self.splits += 1
            self._stop_counting()
            self._release_and_retry_later()
        else:
            self._report_busy(refused)

    def _win(self, granted: list[Vote]) -> None:
        self.phase = Phase.WON
        self.token = max(vote.token for vote in granted)
        self.request.reserved = min(vote.reserved for vote in granted)
        agreed = [vote for vote in granted if vote.token == self.token]
        if len(agreed) >= self.quorum.majority:
            self.request.granted(self.token, min(vote.sent for vote in agreed), NEVER)
        else:
            # A token is safe to use only once a majority's counters have reached it: one more round trip.
            self.quorum.send_renewals(self.begin_renewing(self.token, Phase.AGREEING))

    def _count_agreements(self) -> None:
        if (sent := self._confirmed_at()) is not None:
            self.request.granted(self.token, sent, NEVER)
        elif self._hopeless():
            self._give_up()

    def _confirmed_at(self) -> float | None:
        confirmed = self._with(YES)
        if len(confirmed) < self.quorum.majority:
            return None
        self._stop_counting()
        return min(vote.sent for vote in confirmed)

    def _hopeless(self) -> bool:
        return len(self._with(YES)) + len(self._with(PENDING)) < self.quorum.majority

    def _count_renewals(self) -> None:
        if (sent := self._confirmed_at()) is not None:
            self.request.confirmed(sent, NEVER)
        elif len(self._with(NO)) > len(self.votes) - self.quorum.majority:
            self._stop_counting()
            self.request.revoked("a majority of the Redlock nodes no longer have it")
        elif not self._with(PENDING):
            self._give_up()

    def _give_up(self) -> None:
        self._stop_counting()
        down = [vote.failure for vote in self._with(DOWN) if vote.failure]
        busy = [vote.member.store.label for vote in self._with(NO)]
        self.request.failed(self.quorum.no_majority(down, busy))

    def _recovering(self) -> float:
        opens = sorted(vote.opens if vote.verdict is NO else 0.0 for vote in self.votes if vote.verdict is not DOWN)
        return max(opens[self.quorum.majority - 1] - now(), 0.0)

    def _report_busy(self, refused: list[Vote]) -> None:
        self.reported = True
        self.request.busy(max(min(vote.retry_at for vote in refused) - now(), 0.0), self._recovering())

    def _wait(self, granted: list[Vote], refused: list[Vote]) -> None:
        if len(granted) + len(refused) >= self.quorum.majority and not self.reported:
            self._report_busy(refused)
        if granted and any(not vote.opens for vote in refused) and not self.yielding:
            if len(granted) > self.most_yielded or self.pause is None:
                self.pause = self._few_round_trips()
            self.yielding = True
            self._later(self.pause * random.uniform(1, 2), partial(self._yield, self.pause))

    def _few_round_trips(self) -> float:
        return SHORTEST_PAUSE + 2 * self.quorum.round_trip

    def _later(self, pause: float, action: Callable[[], None]) -> None:
        """Act unless these votes have been won or withdrawn by then."""
        votes = self.votes

        def act() -> None:
            if votes[0].ballot is self and not self.won:
                action()

        self.quorum.reactor.call_at(now() + pause, act)

    def _wait_for_stragglers(self, extra: float) -> None:
        this_round = self.round

        def write_off() -> None:
            if self.round == this_round and len(self._with(YES)) + len(self._with(NO)) >= self.quorum.majority:
                for vote in self._with(PENDING):
                    vote.verdict, vote.failure = DOWN, Failure(f"Redis at {vote.member.store.label} is slow")
                self.recount()

        self._later(self._few_round_trips() + extra, write_off)

    def _yield(self, pause: float) -> None:
        """Give a minority back and queue again with one ticket everywhere, so that all nodes agree who is first."""
        self.yielding, granted = False, len(self._with(YES))
        if self.phase is not Phase.ASKING or not granted:
            return
        self.most_yielded = max(self.most_yielded, granted)
        self.pause = min(2 * pause, self.request.beat / 1000)
        self.request.ticket = min((vote.ticket for vote in self.votes if vote.ticket), default=0)
        old = self.withdraw()
        self._fresh_votes()
        # Asking first keeps a node from passing back and forth between waiters.
        self.quorum.ask([self.request])
        self.quorum.send_releases(old)

    def _release_and_retry_later(self) -> None:
        old = self.withdraw()
        self._fresh_votes()
        self.quorum.send_releases(old)
        pause = random.uniform(0, self._few_round_trips() * self.splits)
        self._later(pause, lambda: self.quorum.ask([self.request]))
