"""Outcomes as Markdown tables."""

from collections import Counter
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table

from .faults import KINDS
from .runs import Outcome

VIOLATIONS = ("overlap", "token order", "lost update", "stuck", "crash")
EXAMPLES = 3

console = Console(width=200, markup=False, highlight=False, soft_wrap=True)


def show(headings, rows):
    table = Table(*headings, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else cell for cell in row))
    console.print(table)


def summary(outcomes: list[Outcome]):
    rows = []
    for each in outcomes:
        found = Counter(violation.kind for violation in each.violations)
        counts = round(each.seconds), each.acquisitions, each.updates, len(each.faults)
        rows.append([each.plan.topology, each.plan.library, *counts, *(found[kind] for kind in VIOLATIONS)])
    if len(rows) > 1:
        rows.append(["all", "", "", *(sum(column) for column in list(zip(*rows, strict=True))[3:])])
    show(["topology", "library", "seconds", "acquisitions", "store updates", "faults", *VIOLATIONS], rows)


def memory(outcomes: list[Outcome]):
    def quarters(samples, part):
        values = [sample[part] / 2**20 for sample in samples]
        cuts = [len(values) * quarter // 4 for quarter in range(5)]
        return ", ".join(f"{median(values[cuts[at] : max(cuts[at + 1], cuts[at] + 1)]):.1f}" for at in range(4))

    parts = {"blocking": "blocking client", "asyncio": "asyncio client", "server": "largest server"}
    console.print("Memory in MiB, as the median of each quarter of the run:")
    rows = [[each.plan.topology, *(quarters(each.memory, part) for part in parts)] for each in outcomes]
    show(["topology", *parts.values()], rows)


def comparison(outcomes: list[Outcome]):
    def cell(outcome, kind):
        if outcome is None:
            return "n/a"
        causes = {outcome.cause(each) for each in outcome.violations if each.kind == "overlap"}
        faults = [fault for fault in outcome.faults if fault.kind == kind]
        return f"{len(causes.intersection(faults))} of {len(faults)}"

    runs = {(each.plan.topology, each.plan.library): each for each in outcomes}
    libraries = list(dict.fromkeys(library for _, library in runs))
    kinds = {each.plan.topology: each.plan.kinds for each in outcomes}
    console.print("Faults after which two clients held one lock:")
    rows = [
        [topology, kind, *(cell(runs.get((topology, library)), kind) for library in libraries)]
        for topology in kinds
        for kind in KINDS
        if kind in kinds[topology]
    ]
    show(["topology", "fault", *libraries], rows)


def problems(outcomes: list[Outcome]):
    for each in outcomes:
        label = f"{each.plan.library} on {each.plan.topology}, seed {each.plan.seed}"
        if not each.complete:
            console.print(f"{label}: ran out of time after {each.plan.seconds:g} s, short of its counts")
        for violation in each.violations[:EXAMPLES]:
            cause = each.cause(violation)
            console.print(f"{label}: {violation.kind} after {cause.kind if cause else 'no fault'}: {violation.detail}")
        if each.history:
            console.print(f"{label}: the history is in {each.history}")
