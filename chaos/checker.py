"""Judges a history. It knows nothing of any lock library, and imports only the standard library."""

import bisect
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

EXCLUSIVE, READ, PERMIT = "exclusive", "read", "permit"
# A wait is starved once this many seconds of it were free of faults.
STARVED_AFTER = 30.0


class Span(NamedTuple):
    """A time in which a lease was valid. A grant may have several."""

    name: str
    grant: str
    mode: str
    weight: int
    limit: int
    token: int | None
    asked: float
    start: float
    end: float


class Update(NamedTuple):
    """The store took `read + 1` as the name's new value."""

    name: str
    grant: str
    read: int
    at: float


class Wait(NamedTuple):
    """A long wait that got through."""

    actor: str
    start: float
    end: float


class Actor(NamedTuple):
    """A thread or task has `begun`, `finished`, or crashed with this traceback."""

    process: str
    actor: str
    state: str
    at: float


class Kill(NamedTuple):
    process: str


class Fault(NamedTuple):
    kind: str
    start: float
    end: float


class Violation(NamedTuple):
    kind: str
    at: float
    detail: str


@dataclass
class History:
    spans: list[Span] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    actors: list[Actor] = field(default_factory=list)
    kills: list[Kill] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


def load(directory: Path) -> History:
    history = History()
    forms = {form.__name__.lower(): form for form in (Span, Update, Wait, Actor, Kill, Fault)}
    for path in directory.glob("*.jsonl"):
        with path.open() as lines:
            # A kill can cut the last line short.
            for tag, *values in (json.loads(line) for line in lines if line.endswith("\n")):
                getattr(history, f"{tag}s").append(forms[tag](*values))
    return history


def check(history: History, readers_share_tokens: bool = False) -> list[Violation]:
    """`readers_share_tokens` is for Redlock, where concurrent readers may get the same token."""
    names = defaultdict(list)
    for span in sorted(history.spans, key=lambda span: span.start):
        names[span.name].append(span)
    found = [*_lost_updates(history.updates), *_starved(history), *_unfinished(history)]
    for spans in names.values():
        found += _overlaps(spans)
        found += _tokens_out_of_order([span for span in spans if span.token is not None], readers_share_tokens)
    return sorted(found, key=lambda violation: violation.at)


def _overlaps(spans: list[Span]) -> Iterator[Violation]:
    valid, reported = {}, set()
    for span in spans:
        valid = {grant: other for grant, other in valid.items() if other.end > span.start and grant != span.grant}
        others = list(valid.values())
        if span.mode == PERMIT:
            rivals = others if span.weight + sum(other.weight for other in others) > span.limit else []
        else:
            rivals = [other for other in others if EXCLUSIVE in (span.mode, other.mode)]
        grants = frozenset(each.grant for each in (span, *rivals))
        if rivals and grants not in reported:
            reported.add(grants)
            yield Violation("overlap", span.start, f"{span} was valid beside {rivals}")
        valid[span.grant] = span


def _tokens_out_of_order(spans: list[Span], readers_share_tokens: bool) -> Iterator[Violation]:
    """A token is above those of rivals that were valid earlier, and of all that were valid before it was asked for."""
    starts = [span.start for span in spans]
    highest = list(itertools.accumulate(spans, _higher))
    writer, owners, reported = None, {}, set()
    for index, span in enumerate(spans):
        before_asking = bisect.bisect_left(starts, span.asked)
        earlier = [writer, highest[before_asking - 1] if before_asking else None]
        if span.mode == EXCLUSIVE:
            earlier.append(highest[index - 1] if index else None)
            writer = _higher(writer or span, span)
        twin = owners.setdefault(span.token, span)
        if not (readers_share_tokens and span.mode == twin.mode == READ):
            earlier.append(twin)
        for other in earlier:
            if other and other.grant != span.grant and other.token >= span.token and span.grant not in reported:
                reported.add(span.grant)
                yield Violation("token order", span.start, f"{span} came after {other}")


def _higher(first: Span, second: Span) -> Span:
    return second if second.token > first.token else first


def _lost_updates(updates: list[Update]) -> Iterator[Violation]:
    """Every update adds one, so two that read the same value have lost one between them."""
    first = {}
    for update in sorted(updates, key=lambda update: update.at):
        if (other := first.setdefault((update.name, update.read), update)) is not update:
            yield Violation("lost update", update.at, f"{update} overwrote {other}")


def _starved(history: History) -> Iterator[Violation]:
    for wait in history.waits:
        faulty = sum(max(min(wait.end, each.end) - max(wait.start, each.start), 0) for each in history.faults)
        if (calm := wait.end - wait.start - faulty) > STARVED_AFTER:
            yield Violation("stuck", wait.end, f"{wait.actor} waited through {calm:.0f} s with no fault")


def _unfinished(history: History) -> Iterator[Violation]:
    killed = {kill.process for kill in history.kills}
    latest = {each.actor: each for each in sorted(history.actors, key=lambda each: each.at)}
    for each in latest.values():
        if each.state not in ("begun", "finished"):
            yield Violation("crash", each.at, f"{each.actor}: {each.state}")
        elif each.state == "begun" and each.process not in killed:
            yield Violation("stuck", math.inf, f"{each.actor} never got through after the last fault")
