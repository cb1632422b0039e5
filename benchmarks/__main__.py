"""The command line."""

import logging
import shutil
import sys
import time
from pathlib import Path

import click

from . import report
from .job import Failed
from .rig import Rig
from .rounds import run
from .rows import GROUPS

NAMES = "\n\n".join(f"{group}: {' '.join(row.name for row in rows)}" for group, (_, rows) in GROUPS.items())
positive = click.FloatRange(0, min_open=True)


def _can_run(row):
    if missing := [program for program in row.needs if not shutil.which(program)]:
        click.echo(f"Leaving out {row.name}, which needs {' and '.join(missing)}", err=True)
    return not missing


def choose(names):
    """The chosen rows of each group, by its title."""
    known = {*GROUPS, *(row.name for _, rows in GROUPS.values() for row in rows)}
    if unknown := names - known:
        raise click.UsageError(f"no row or group is named {', '.join(sorted(unknown))}. --help lists them.")
    chosen = {
        title: [row for row in rows if row.name in names or (group in names and _can_run(row))]
        for group, (title, rows) in GROUPS.items()
    }
    return {title: rows for title, rows in chosen.items() if rows}


@click.command(epilog=NAMES)
@click.argument("names", nargs=-1)
@click.option("--rounds", type=click.IntRange(1), help="Rounds per row, instead of the row's own number.")
@click.option("--seconds", type=positive, help="Length of a round, except in rows that wait for renewals.")
@click.option("--skip-grace", is_flag=True, help="Give clients grace=0, so that they need not wait for new servers.")
@click.option("--quick", is_flag=True, help="Only check that the rows run: one tiny round at reduced sizes.")
@click.option("--markdown", is_flag=True, help="Print the tables as Markdown.")
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), help="Write an SVG of waiting times here.")
def main(names, rounds, seconds, skip_grace, quick, markdown, chart):
    """Measure the rows and groups in NAMES: by default, every group but redisson.

    The exit status is 1 if a row could not be measured. A missed target is only shown.
    """
    groups = choose({*(names or GROUPS.keys() - {"redisson"}), *(report.CHARTED if chart else ())})
    if not groups:
        sys.exit("No row is left to measure")
    if chart and not chart.parent.is_dir():
        raise click.UsageError(f"--chart: there is no directory {chart.parent}")
    if quick:
        rounds, seconds = rounds or 1, seconds or 0.05
    # The lease that `redlatch release` takes away is lost on purpose.
    logging.getLogger("redlatch").setLevel(logging.ERROR)

    out, measured, failed = report.Report(markdown), {}, []
    with Rig(quick) as rig:
        click.echo("Starting servers", err=True)
        entrants = [entrant for rows in groups.values() for row in rows for entrant in row.entrants.values()]
        rig.start({entrant.topology for entrant in entrants}, skip_grace or quick)
        for title, rows in groups.items():
            for row in rows:
                began = time.monotonic()
                click.echo(f"{row.name} ", err=True, nl=False)
                try:
                    measured[row.name] = run(row, rig, rounds, seconds)
                except Failed as error:
                    failed.append(row.name)
                    click.echo(f"failed: {error}", err=True)
                else:
                    click.echo(f"({time.monotonic() - began:.0f} s) ", err=True, nl=False)
            click.echo("\n", err=True)
            out.group(title, [measured[row.name] for row in rows if row.name in measured], rig.round_trips)
        out.setting(rig)
    if chart and measured.keys() >= set(report.CHARTED):
        report.chart(chart, [measured[name] for name in report.CHARTED])
    if failed:
        sys.exit(f"Not measured: {' '.join(failed)}")


if __name__ == "__main__":
    main()
