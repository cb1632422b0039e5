"""A row of the tables, how it is run, and what is worked out from its rounds."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from .job import Job
from .libraries import PINGS

PING_SECONDS = 0.15


@dataclass(frozen=True)
class Target:
    text: str
    measure: Callable  # of the Results
    form: str = "{:.2f}x"
    least: float = -math.inf
    most: float = math.inf


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    entrants: dict  # by label; the others are compared with the first
    shows: tuple = ("rate",)  # the ratio is of the first
    targets: tuple = ()
    rounds: int = 3
    seconds: float = 0.2
    fixed: bool = False  # a shorter round would miss the renewals that it is there to see
    needs: tuple = ()  # programs that must be on PATH
    scene: Callable = contextlib.nullcontext  # of the Rig; lasts for all rounds


class Results:
    def __init__(self, row):
        self.row = row
        self.rounds = {label: [] for label in row.entrants}
        self.subject = next(iter(row.entrants))

    def median(self, metric, label=None):
        return median(figures[metric] for figures in self.rounds[label or self.subject])

    def has(self, metric, label):
        return metric in self.rounds[label][0]

    def paired(self, metric, label, combine):
        pairs = zip(self.rounds[self.subject], self.rounds[label], strict=True)
        return median(combine(ours[metric], theirs[metric]) for ours, theirs in pairs)

    def ratio(self, metric, label):
        """The median over the rounds of the first entrant's figure divided by that of `label`."""
        return self.paired(metric, label, lambda ours, theirs: ours / theirs if theirs else math.inf)

    def peer_ratios(self, metric):
        return [self.ratio(metric, label) for label in self.rounds if label not in (self.subject, PINGS)]


def run(row, rig, rounds=None, seconds=None):
    results, order = Results(row), list(row.entrants.items())
    if not seconds or (row.fixed and not rig.quick):
        seconds = row.seconds
    with row.scene(rig):
        for _ in range(rounds or row.rounds):
            for label, entrant in order:
                span = min(seconds, PING_SECONDS) if label == PINGS else seconds
                figures = rig.run(entrant, span) if isinstance(entrant, Job) else entrant.run(rig, span)
                results.rounds[label].append(figures)
            # So that a drift in the machine's speed favours nobody.
            order.reverse()
    return results
