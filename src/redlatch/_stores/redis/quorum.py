"""Redlock: a store of independent stores, of which a majority decides."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ..._runtime.clock import NEVER, now
from ..._runtime.signal import Signal, Steps, ignore, start
from ...errors import LockError, LockUnavailable
from ...records import Holder, Status, Waiter
from .ballot import Ballot, Member, Vote
from .node import NodeStore
from .store import Backend, Context, Released, Request
from .transport.call import Failure, checked, misuse

T = TypeVar("T")

GREET_AGAIN_AFTER = 0.25
STRAGGLERS = 0.05
REFUSALS = {
    "semaphore": "Redlock cannot keep a semaphore's limit: different majorities would each admit their own holders",
    "countdown": "Redlock cannot keep a countdown: each node may have missed different counts",
    "execute": "execute() needs the lock and the data on one server, and Redlock has several: fence with the token",
}


class Quorum(Backend):
    def __init__(self, stores: list[NodeStore], context: Context) -> None:
        self.members = [Member(store, Failure(f"Redis at {store.label} has not answered yet")) for store in stores]
        self.majority = len(stores) // 2 + 1
        self.reactor = context.reactor
        self.new_id: Callable[[], bytes] = context.ids.new
        self.round_trip = 0.0
        self._prepared = False
        self._duplicate: Failure | None = None

    async def open(self) -> None:
        """Nothing to find out: the nodes are single servers."""

    async def prepare(self, name: str) -> None:
        try:
            await self._fan_out(self._greet)
        finally:
            checked(self._duplicate)
        self._prepared = True

    async def _greet(self, member: Member) -> None:
        member.greet_at = NEVER
        member.failure = await member.store.greet("")
        member.greet_at = now() + GREET_AGAIN_AFTER
        checked(member.failure)
        if self._prepared and not member.admitted:
            # A restart gives a server a new identity, so a latecomer is compared with fresh ones.
            member.failure, member.greet_at = Failure(f"Redis at {member.store.label} has only just answered"), NEVER
            for other in [other for other in self.members if other.admitted]:
                other.failure = await other.store.greet("")
            member.failure, member.greet_at = None, now() + GREET_AGAIN_AFTER
        for other in self.members:
            if other is not member and other.admitted and other.store.identity == member.store.identity:
                twins = f"{other.store.label} and {member.store.label} are the same server"
                member.failure = self._duplicate = misuse(f"Redlock needs independent servers, but {twins}", ValueError)
                member.admitted = False
                raise LockError(twins)
        member.admitted = True

    def usable(self) -> list[Member]:
        """The nodes to call. Those that were down a moment ago are left out while a majority is up."""
        up = [m for m in self.members if m.failure is None or (m.admitted and now() >= m.greet_at)]
        return up if len(up) >= self.majority else [member for member in self.members if member.admitted]

    def no_majority(self, down: list[Failure], busy: list[str]) -> Failure:
        lasting = [failure for failure in down if failure.lasting]
        hopeless = len(lasting) > len(self.members) - self.majority
        if hopeless and lasting[0].kind is not LockUnavailable:
            return lasting[0]
        taken = f"Busy: {', '.join(busy)}. " if busy else ""
        causes = "; ".join(failure.message for failure in down)
        need = f"no majority of the Redlock nodes ({self.majority} of {len(self.members)})"
        return Failure(f"{need}. {taken}Down: {causes}", lasting=hopeless)

    def ask(self, requests: Sequence[Request], together: bool = False) -> None:
        votes = []
        for request in requests:
            request.place = request.place or Ballot(self, request)
            if self._duplicate:
                request.failed(self._duplicate)
            else:
                votes += request.place.begin_asking()
        for member, some in _by_member(votes):
            member.store.ask(some, together)

    def renew(self, requests: Sequence[Request]) -> None:
        self.send_renewals([vote for request in requests for vote in request.place.begin_renewing(request.token)])

    def send_renewals(self, votes: list[Vote]) -> None:
        for member, some in _by_member(votes):
            member.store.renew(some)

    def release(self, requests: Sequence[Request], done: Released) -> None:
        votes = []
        for request in requests:
            votes += request.place.withdraw()
            request.place = None
        self.send_releases(votes, done)

    def send_releases(self, votes: list[Vote], done: Released | None = None) -> None:
        groups, started = _by_member(votes), now()
        results: list[bool | Failure] = [True] * (len(self.members) - len(groups))  # they have nothing to release
        needed = max(self.majority, len(results) + min(len(groups), self.majority))

        def released(result: bool | Failure) -> None:
            nonlocal done
            results.append(result)
            held, gone = results.count(True), results.count(False)
            if done is None or (held < needed and gone < self.majority and len(results) < len(self.members)):
                return
            finish, done = done, None
            if held + gone >= self.majority:
                self.round_trip += (min(now() - started, 1.0) - self.round_trip) / 8
                finish(gone < self.majority)
            else:
                finish(self.no_majority([each for each in results if isinstance(each, Failure)], []))

        for member, some in groups:
            member.store.release(some, released)
        if done is not None and not groups:
            done(True)

    def listen(self, request: Request) -> None:
        for vote in request.place.votes:
            if vote.place is not None and vote.member.failure is None:
                vote.member.store.listen(vote)

    def tick(self, active: bool) -> None:
        for member in self.members:
            member.store.tick(active)
            if active and self._prepared and member.failure and now() >= member.greet_at:
                start(self._greet(member), ignore)

    @property
    def busy(self) -> bool:
        return any(member.store.busy for member in self.members if member.failure is None)

    def close(self) -> None:
        for member in self.members:
            member.store.close()

    def forget(self) -> None:
        for member in self.members:
            member.store.forget()

    async def _fan_out(self, call: Callable[[Member], Steps[T]], stragglers: float = STRAGGLERS) -> list[T]:
        """The answers of a majority, and of the nodes that come soon after."""
        answers: list[T] = []
        down: list[Failure] = []
        enough, everyone = Signal(), Signal()

        def collect(outcome: T | LockError) -> None:
            if isinstance(outcome, LockError):
                down.append(Failure.of(outcome))
            else:
                answers.append(outcome)
            if len(answers) >= self.majority or len(down) > len(self.members) - self.majority:
                enough.set()
            if len(answers) + len(down) == len(self.members):
                everyone.set()

        for member in self.members:
            start(call(member), collect)
        await enough
        everyone.deadline = now() + stragglers
        await everyone
        if len(answers) < self.majority:
            raise self.no_majority(down, []).error()
        return list(answers)

    def _votes_needed(self, answers: Sequence[object]) -> int:
        """How many of the nodes that answered must show a holder, if the silent ones all do."""
        return self.majority - (len(self.members) - len(answers))

    async def status(self, name: str) -> Status:
        views = await self._fan_out(lambda member: member.store.status(name))
        pauses = sorted((view.pause for view in views), key=lambda pause: (pause.remaining or NEVER) if pause else 0)
        return replace(_merge(views, self._votes_needed(views)), pause=pauses[self.majority - 1])

    async def statuses(self, start: str) -> list[Status]:
        listings = await self._fan_out(lambda member: member.store.statuses(start))
        names: dict[str, list[Status]] = {}
        for listing in listings:
            for status in listing:
                names.setdefault(status.name, []).append(status)
        merged = (_merge(views, self._votes_needed(listings)) for views in names.values())
        return [status for status in merged if status.kind != "free"]

    async def load(self, name: str) -> tuple[bool, int]:
        loads = await self._fan_out(lambda member: member.store.load(name))
        rank = self._votes_needed(loads)
        return sum(exclusive for exclusive, _ in loads) >= rank, sorted(used for _, used in loads)[-rank]

    async def force_release(self, name: str, token: int | None) -> bool:
        which = None
        if token is not None:
            # A node outside the granting majority may know the holder by another token.
            which = next((holder.id for holder in (await self.status(name)).holders if holder.token == token), None)
            if which is None:
                return False
            which = which.partition("/")[0]  # a member of a party holds it under the party's id
        return any(await self._fan_out(lambda member: member.store.force_release(name, which)))

    def refusal(self, feature: str) -> str | None:
        return REFUSALS.get(feature)

    async def fetch(self, name: str) -> bytes | None:
        results = await self._fan_out(lambda member: member.store.fetch(name), stragglers=0)
        return next((result for result in results if result is not None), None)

    async def publish(self, request: Request, result: bytes, keep: float) -> object | None:
        votes = {vote.member: vote for vote in request.place.votes}

        refusals = []

        async def on(member: Member) -> None:
            if votes[member].place is None or not await member.store.publish(votes[member], result, keep):
                refusals.append(member)
                raise LockUnavailable(f"Redis at {member.store.label} does not have the lease")

        try:
            return await self._fan_out(on, stragglers=0)
        except LockUnavailable:
            if not refusals:
                raise
            return None


def _by_member(votes: Iterable[Vote]) -> list[tuple[Member, list[Vote]]]:
    groups: dict[Member, list[Vote]] = {}
    for vote in votes:
        groups.setdefault(vote.member, []).append(vote)
    return list(groups.items())


def _merge(views: list[Status], needed: int) -> Status:
    """A holder on too few nodes is in truth still waiting."""
    seen_by_id: dict[str, list[Holder]] = {}
    waiters: dict[str, Waiter] = {}
    for view in views:
        for holder in view.holders:
            seen_by_id.setdefault(holder.id, []).append(holder)
        waiters.update((waiter.id, waiter) for waiter in view.waiters)
    holders = []
    for seen in seen_by_id.values():
        if len(seen) >= needed:
            tokens = Counter(holder.token for holder in seen)
            holders.append(max(seen, key=lambda holder: (tokens[holder.token], holder.token)))
            waiters.pop(seen[0].id, None)
    kinds: list[Any] = [view.kind for view in views if view.kind not in ("free", "foreign")]
    if sum(view.kind == "foreign" for view in views) >= needed:
        kinds = ["foreign"]
    elif not (holders or waiters):
        kinds = ["free"]
    queue = tuple(sorted(waiters.values(), key=lambda waiter: -waiter.age))
    return replace(views[0], kind=kinds[0], holders=tuple(holders), waiters=queue)
