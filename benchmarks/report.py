"""The tables and the chart."""

import os
import platform
import re
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from .libraries import PINGS

# Heading, multiplier and format.
COLUMNS = {
    "rate": ("Per second", 1, "{:,.0f}"),
    "time": ("Time", 1e3, "{:,.0f} ms"),
    "served": ("Buyers served", 1, "{:.1%}"),
    "busy": ("Lock busy", 1, "{:.0%}"),
    "p99": ("p99 wait", 1e3, "{:,.1f} ms"),
    "worst": ("Worst wait", 1e3, "{:,.1f} ms"),
    "outsider": ("Other process's worst wait", 1e3, "{:,.1f} ms"),
    "cpu": ("Redis CPU", 1e6, "{:,.1f} µs"),
    "shard": ("Per second per shard", 1, "{:,.0f}"),
    "requests": ("Requests", 1, "{:.2f}"),
    "core": ("Of a core", 1, "{:.1%}"),
    "memory": ("Memory per lock", 1, "{:,.0f} B"),
    "threads": ("Threads added", 1, "{:.0f}"),
    "lost": ("Lost", 1, "{:,.0f}"),
    "chatter": ("Requests/s per waiter", 1, "{:.4f}"),
    "connections": ("Connections", 1, "{:.0f}"),
}
TEXT_COLUMNS = {"Row", "Work", "Target", "Entrant"}
# Rows with these figures have too little in common with the others to share a table.
APART = ("core", "chatter")
CHARTED = ("hot-4x16", "hot-processes")
METHOD = (
    "Figures are medians of interleaved rounds. A ratio is the median, round by round, of the row's first entrant's "
    "figure over this one's. Two PINGs on one bare socket are the limit for one acquisition and release at a time."
)


def _cell(results, metric, label=None):
    _, multiplier, form = COLUMNS[metric]
    value = results.median(metric, label) * multiplier
    return f"{value:.1f}" if metric == "rate" and value < 100 else form.format(value)


def _times(ratio):
    return f"{ratio:,.2f}x" if ratio >= 0.1 else f"{ratio:.2g}x"


def _figures(all_results):
    metrics = [metric for metric in COLUMNS if any(metric in results.row.shows for results in all_results)]
    lines = []
    for results in all_results:
        row = results.row
        for label in row.entrants:
            first, shown = label == results.subject, ("rate",) if label == PINGS else row.shows
            shown = [metric for metric in shown if results.has(metric, label)]
            cells = [_cell(results, metric, label) if metric in shown else "" for metric in metrics]
            ratio = "" if first else _times(results.ratio(row.shows[0], label))
            lines.append([row.name * first, row.work * first, label, *cells, ratio])
    return ["Row", "Work", "Entrant", *(COLUMNS[metric][0] for metric in metrics), "Ratio"], lines


def _targets(all_results):
    lines = []
    for results in all_results:
        row = results.row
        rates = [
            _cell(results, "rate", label) if "rate" in row.shows and label in row.entrants else ""
            for label in (results.subject, PINGS)
        ]
        for index, target in enumerate(row.targets):
            value, first = target.measure(results), index == 0
            verdict = [target.text, target.form.format(value), "yes" if target.least <= value <= target.most else "NO"]
            lines.append([row.name * first, row.work * first, *verdict, *(rate * first for rate in rates)])
    return ["Row", "Work", "Target", "Measured", "Met", "redlatch per second", "Two PINGs per second"], lines


class Report:
    def __init__(self, markdown):
        self._markdown = markdown
        self._console = Console(markup=False, highlight=False, emoji=False)
        if markdown or not self._console.is_terminal:
            self._console.width = 400

    def setting(self, rig):
        cpuinfo = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
        machine = f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {platform.system()}"
        versions = [rig.server, ("Python", platform.python_version()), *sorted(rig.versions.items())]
        print(f"Clients and servers share {machine}, over loopback. {', '.join(map(' '.join, versions))}.\n\n{METHOD}")
        if rig.quick:
            print("\nThis was a quick check at reduced sizes: its figures mean nothing.")
        elif rig.skips_grace:
            print("\nredlatch ran with grace=0, which is not its default.")

    def group(self, title, all_results, round_trips):
        print(f"### {title}\n" if self._markdown else f"{title}\n")
        delays = {getattr(entrant, "delay", 0) for results in all_results for entrant in results.row.entrants.values()}
        for delay in sorted(delays - {0}):
            direct, relayed = (f"{seconds * 1e3:.2f} ms" for seconds in round_trips[delay])
            print(f"A PING took {relayed} through the relay that adds {delay * 1e3:g} ms, and {direct} without it.\n")
        self._table(*_targets(all_results))
        self._table(*_figures([results for results in all_results if results.row.shows[0] not in APART]))
        for metric in APART:
            self._table(*_figures([results for results in all_results if results.row.shows[0] == metric]))

    def _table(self, headings, lines):
        if not lines:
            return
        used = [index for index in range(len(headings)) if any(line[index] for line in lines)]
        table = Table(box=box.MARKDOWN if self._markdown else box.SIMPLE_HEAD)
        for index in used:
            table.add_column(headings[index], justify="left" if headings[index] in TEXT_COLUMNS else "right")
        for line in lines:
            table.add_row(*(line[index] for index in used))
        with self._console.capture() as capture:
            self._console.print(table)
        print(*(line.rstrip() for line in capture.get().splitlines() if line.strip()), "", sep="\n", flush=True)


def chart(path, all_results):
    """How long an acquisition waits, by percentile, over all rounds."""
    import matplotlib
    import numpy
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(all_results), 3.6), layout="constrained")
    panels = figure.subplots(1, len(all_results), sharey=True, squeeze=False)[0]
    for panel, results in zip(panels, all_results, strict=True):
        for label, rounds in results.rounds.items():
            if label != PINGS:
                waits = numpy.concatenate([figures["waits"] for figures in rounds]) * 1000
                one_in = numpy.geomspace(1.1, len(waits), 80)
                panel.loglog(one_in, numpy.quantile(waits, 1 - 1 / one_in), label=label)
        limits = panel.get_xlim()
        panel.set_xticks([2, 10, 100, 1000, 10_000], ["50", "90", "99", "99.9", "99.99"])
        panel.set(xlabel="Percentile of acquisitions", xlim=limits)
        panel.set_title(results.row.work, fontsize=10)
        panel.yaxis.set_major_formatter("{x:,g}")
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Wait for the lock (ms)")
    panels[0].legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "redlatch"}):
        figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})
