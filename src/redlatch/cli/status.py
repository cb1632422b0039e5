"""`redlatch status`."""

import heapq
import json
import time
from collections.abc import Callable
from typing import Any

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from .. import Client, LockUnavailable, Pause, Status, connect
from .options import DURATION, deployment_options, interop_option
from .reporting import complain, escaped
from .tables import console, duration, status_table

PARTIES_SHOWN = 5
# A slow listing is repeated less often, so that watching never keeps Redis busy.
REST_PER_WORK = 2


@click.command(short_help="Show who holds and awaits locks.")
@click.argument("pattern", default="*")
@click.option("--json", "as_json", is_flag=True, help="Print every match, as one line of JSON.")
@click.option("--watch", is_flag=True, help="Keep the view up to date, until Ctrl-C.")
@click.option("--every", type=DURATION, default="1s", show_default=True, help="How often --watch looks.")
@click.option("--top", type=click.IntRange(1), default=100, metavar="N", help="Names in the table.  [default: 100]")
@interop_option
@deployment_options
def status(pattern: str, as_json: bool, watch: bool, every: float, top: int, **settings: Any) -> None:
    """Show the locks in use that match PATTERN, the most contended first.

    PATTERN is a name, or has the shell's wildcards, as in 'stock:*'. LEFT is the time until a lease ends unless
    it is renewed. Looking writes nothing to Redis.
    """
    with connect(**settings) as locks:
        screen = console()

        def show(found: list[Status], pause: Pause | None) -> None:
            if as_json:
                click.echo(json.dumps(found, default=_fields))
                if pause:
                    complain(_paused(pause))
            else:
                parties = None if len(found) == 1 else PARTIES_SHOWN
                screen.print(_noting(pause, _view(found, pattern, top, parties, parties)))

        if not watch:
            show(*_find(locks, pattern))
        elif as_json or not screen.is_terminal:
            _repeat(lambda: show(*_find(locks, pattern)), every)
        else:
            _watch(locks, pattern, top, every)


def _find(locks: Client, pattern: str) -> tuple[list[Status], Pause | None]:
    listed = locks.statuses(pattern) if any(wildcard in pattern for wildcard in "*?[") else []
    # Only a question by name finds another library's lock, or a name with brackets in it.
    exact = locks.status(pattern)
    left_out = exact.kind == "free" or any(each.name == pattern for each in listed)
    return listed if left_out else [exact, *listed], exact.pause


def _paused(pause: Pause) -> str:
    length = "" if pause.remaining is None else f" for {duration(pause.remaining)} more"
    return f"Grants are paused{length}: {pause.reason}."


def _noting(pause: Pause | None, view: RenderableType) -> RenderableType:
    return Group(Text(escaped(_paused(pause)), "yellow"), view) if pause else view


def _fields(record: Any) -> dict[str, Any]:
    return {field: getattr(record, field) for field in record.__slots__}


def _view(found: list[Status], pattern: str, top: int, holders: int | None, waiters: int | None) -> RenderableType:
    if not found:
        return Text("No locks are in use." if pattern == "*" else f"No lock in use matches {pattern!r}.")
    shown = heapq.nsmallest(top, found, key=lambda status: -len(status.waiters))
    table = status_table(shown, holders, waiters)
    if len(shown) == len(found):
        return table
    return Group(table, Text(f"and {len(found) - top:,} more: narrow the pattern, or use --top or --json", "dim"))


def _watch(locks: Client, pattern: str, top: int, every: float) -> None:
    # Before taking the screen, so that a wrong URL is an ordinary error.
    locks.status(pattern)
    with Live(console=console(), screen=True, auto_refresh=False) as live:

        def refresh() -> None:
            heading = f"{time.strftime('%X')}  {escaped(pattern)}"
            body: RenderableType
            try:
                found, pause = _find(locks, pattern)
            except LockUnavailable as error:
                body = Text(escaped(str(error)), "red")
            else:
                heading += f"  {len(found):,} in use, {sum(len(each.waiters) for each in found):,} waiting"
                body = _noting(pause, _view(found, pattern, min(top, live.console.height), holders=2, waiters=0))
            live.update(Group(Text(f"{heading}  (Ctrl-C quits)\n", "dim"), body), refresh=True)

        _repeat(refresh, every)


def _repeat(look: Callable[[], None], every: float) -> None:
    while True:
        started = time.monotonic()
        look()
        took = time.monotonic() - started
        time.sleep(max(every - took, took * REST_PER_WORK))
