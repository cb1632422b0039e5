"""One party, from its first member's ask to its last one's release.

WAITING -> PASSING    granted. Its first member holds the name, and a release lets in the next.
PASSING -> SINGLE     its turn is over, or its holder needs the store. The others ask again, in the party's old place.
any     -> ENDED      its last member has left
"""

import itertools
from enum import Enum, auto

from ..._port import NOBODY, Ask, Events, Failure, Handle, Released, Store
from ..._runtime import clock
from ..._runtime.clock import NEVER
from ..._runtime.signal import ignore
from .showing import member_id

# For how long a party passes its grant along. Beyond that a round trip hardly counts, and the store must
# know who holds the name: to show it, to release it by force, and to tell the holder of a loss.
TURN = 0.05


class State(Enum):
    WAITING = auto()
    PASSING = auto()
    SINGLE = auto()
    ENDED = auto()


WAITING, PASSING, SINGLE, ENDED = State


class Member(Handle):
    __slots__ = ("ask", "ends", "events", "name", "party")

    def __init__(self, name: str, ask: Ask, events: Events) -> None:
        self.name = name
        self.ask = ask
        self.events = events  # NOBODY once it has left
        self.party: Party | None = None
        self.ends = NEVER


class Party(Events):
    """A signal handler's exception can cut any method short. So a party enters itself in `unsettled` before it
    changes, and stays there until `mend` finds nothing left to do.
    """

    def __init__(
        self, store: Store[Handle], unsettled: dict["Party", None], members: list[Member], tokens: int
    ) -> None:
        self._store = store
        self._unsettled = unsettled
        self.name, self.ask = members[0].name, members[0].ask
        self.members = dict.fromkeys(members)
        self.size = len(members)  # with those who have left
        self.state = WAITING
        self.since = clock.now()  # it was formed, and later granted
        self.handle = store.new_handle(self.name, self.ask, self, True, None)
        self.tokens = tokens  # asked for, and later reserved
        self.writes = 0  # of its holder's, through the store, that may be yet to land
        self._news: Failure | float | None = None  # the last: a failure, or until when grants are paused
        self._leaving: list[Released] = []
        self._holder: Member | None = None
        self._id, self._token, self._turn, self._valid_until = b"", 0, 0, 0.0
        self._counted: int | None = None  # the members that the store knows of, once it has been asked

    def start(self) -> None:
        self._unsettled[self] = None
        self._store.reserve(self.handle, self.tokens, len(self.members))
        for member in self.members:
            member.party = self
        self._store.ask((self.handle,))
        self._counted = len(self.members)

    def admit(self, member: Member) -> None:
        self._unsettled[self], member.party, self.members[member] = None, self, None
        self.size += 1
        if isinstance(self._news, Failure):
            member.events.failed(self._news)
        else:
            member.events.queued(self._news)

    def queued(self, paused_until: float | None) -> None:
        self._news = paused_until
        for member in list(self.members):
            member.events.queued(paused_until)
        self._answer_leavers(True)

    def failed(self, failure: Failure) -> None:
        self._news = failure
        for member in list(self.members) if self._holder is None else [self._holder]:
            member.events.failed(failure)
        self._answer_leavers(failure)

    def granted(self, holder_id: bytes, token: int, valid_until: float) -> None:
        self._unsettled[self] = None
        self._id, self._token, self._valid_until, self.since = holder_id, token, valid_until, clock.now()
        self.tokens, self.state = self._store.reserved(self.handle), PASSING
        self._serve()
        if self.tokens == 1:
            self.settle()
        self._answer_leavers(True)

    def renewed(self, valid_until: float) -> None:
        self._valid_until = valid_until
        if self._holder is not None:
            self._holder.events.renewed(min(valid_until, self._holder.ends))

    def lost(self, reason: str) -> None:
        self._valid_until = 0.0
        if self._holder is not None:
            self._holder.events.lost(reason)
        self.settle()

    def ended(self) -> None:
        if self._holder is not None:
            self._holder.events.ended()

    def _answer_leavers(self, outcome: bool | Failure) -> None:
        while self._leaving:
            self._leaving[-1](outcome)
            self._leaving.pop()

    def _serve(self) -> None:
        self._holder = holder = next(iter(self.members))
        holder.events.granted(member_id(self._id, self._turn), self._token + self._turn, self._valid_until)

    def leave(self, member: Member, done: Released) -> None:
        if member not in self.members:
            member.events = NOBODY
            done(True)
            return
        self._unsettled[self], member.events = None, NOBODY
        if len(self.members) == 1:
            self._end(done)
        elif self.state is WAITING:
            # Only the store's next answer tells a busy name from an outage.
            del self.members[member]
            self._leaving.append(done)
            self._recount()
        elif member is not self._holder:
            del self.members[member]
            done(True)
        elif (
            self._turn + 1 < self.tokens and not self.writes and clock.now() < min(self.since + TURN, self._valid_until)
        ):
            self._turn, self._holder = self._turn + 1, None
            del self.members[member]
            self._serve()
            done(True)
        else:
            self._send_back_the_rest()
            self._end(done)

    def _end(self, done: Released) -> None:
        self.state = ENDED
        self._store.release((self.handle,), (lambda outcome: self._ended(done, outcome)) if self._leaving else done)
        self.members.clear()
        self._unsettled.pop(self, None)

    def _ended(self, done: Released, outcome: bool | Failure) -> None:
        self._answer_leavers(outcome if isinstance(outcome, Failure) else True)
        done(outcome)

    def _recount(self) -> None:
        if self._counted is not None:  # else `mend` has yet to start it
            self._store.reserve(self.handle, self.tokens, len(self.members))
            self._counted = len(self.members)

    def settle(self) -> None:
        """From here on the grant is its present holder's alone, as if there had been no party."""
        if self.state is not PASSING or self._holder is None:
            return
        self._send_back_the_rest()
        if self._holder.ends != NEVER:
            self._store.limit(self.handle, self._holder.ends)
        if self.tokens > 1 and self._valid_until:
            self._store.narrow(self.handle, self._token + self._turn, self._turn)
        self.state = SINGLE

    def _send_back_the_rest(self) -> None:
        if rest := list(itertools.islice(self.members, 1, None)):
            party = Party(self._store, self._unsettled, rest, len(rest))
            self._store.take_place_of(party.handle, self.handle)
            self.members, self._unsettled[party] = {next(iter(self.members)): None}, None
            party.start()

    def mend(self) -> None:
        if self.state is ENDED or all(member.events is NOBODY for member in self.members):
            self._end(ignore)
            return
        if self._counted is None:
            self.start()
        if self.state is PASSING:
            self._serve()
        for member in [member for member in self.members if member.events is NOBODY]:
            self.leave(member, ignore)
        if self.state is PASSING and clock.now() >= self.since + TURN:
            self.settle()
        elif self.state is WAITING and self._counted != len(self.members):
            self._recount()
        if self.state is not PASSING:
            self._unsettled.pop(self, None)
