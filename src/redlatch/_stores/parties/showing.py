"""How a party appears in a `Status`: as its members."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from ...records import Holder, Status, Waiter


@dataclass(frozen=True, slots=True)
class PassingHolder(Holder):
    """A grant that is being passed along. Its holder has one of `tokens`, which start at `token`."""

    tokens: int = 1


def member_id(party_id: bytes, turn: int) -> bytes:
    return b"%b/%d" % (party_id, turn) if turn else party_id


def as_holder(party: Holder, tokens: int, turn: int) -> Holder:
    if tokens > 1:
        return PassingHolder(**_fields_of(party), tokens=tokens)
    return replace(party, id=member_id(party.id.encode(), turn).decode()) if turn else party


def as_waiters(party: Waiter, callers: int) -> Iterator[Waiter]:
    yield party
    for turn in range(1, callers):
        yield replace(party, id=member_id(party.id.encode(), turn).decode())


def passing(status: Status) -> PassingHolder | None:
    return next((holder for holder in status.holders if isinstance(holder, PassingHolder)), None)


def for_users(status: Status) -> Status:
    if passing(status) is None:
        return status
    return replace(status, holders=tuple(Holder(**_fields_of(holder)) for holder in status.holders))


def _fields_of(holder: Holder) -> dict[str, Any]:
    return {field.name: getattr(holder, field.name) for field in fields(Holder)}
