"""`redlatch doctor`."""

import json
import sys
from dataclasses import asdict
from typing import Any

import click
from rich.table import Table
from rich.text import Text

from ..diagnostics import PROMISES, Report, diagnose
from .options import deployment_options, replicas_option
from .reporting import escaped
from .tables import console

LEVELS = {"ok": ("ok", "green"), "warning": ("warn", "yellow"), "failure": ("FAIL", "bold red")}
VERDICTS = {True: ("holds", "green"), False: ("BROKEN", "bold red"), None: ("unknown", "yellow")}


@click.command(short_help="Check a deployment, and say how to mend it.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@replicas_option
@deployment_options
def doctor(as_json: bool, **settings: Any) -> None:
    """Check a deployment: which of redlatch's promises hold there, and how to mend the rest.

    Give it the URL, prefix and grace that the application uses. It takes no lock and stores nothing. The exit
    status is 1 if a check fails; warnings do not count.
    """
    report = diagnose(**settings)
    if as_json:
        click.echo(json.dumps(asdict(report) | {"healthy": report.healthy, "promises": report.promises}))
    else:
        _print(report)
    sys.exit(0 if report.healthy else 1)


def _print(report: Report) -> None:
    findings, promises = _grid(), _grid()
    for finding in report.findings:
        text = Text(escaped(finding.detail))
        if finding.remedy:
            text.append(f"\nFix: {escaped(finding.remedy)}", "cyan")
        findings.add_row(Text(*LEVELS[finding.level]), finding.check, text)
    for promise, verdict in report.promises.items():
        promises.add_row(Text(*VERDICTS[verdict]), promise, PROMISES[promise])
    screen = console()
    screen.print(Text(f"{escaped(report.deployment)}\n", "bold"), findings, "", promises, sep="")


def _grid() -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    return grid
