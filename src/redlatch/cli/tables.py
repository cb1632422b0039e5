"""Statuses as a table."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .. import Holder, Status, Waiter
from .reporting import escaped

UNWRAPPED = 10_000


def console() -> Console:
    """Takes all text literally. Into a pipe, it keeps each row on one line."""
    plain = Console(markup=False, emoji=False, highlight=False)
    if not plain.is_terminal:
        plain.width = UNWRAPPED
    return plain


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{max(seconds, 0):.1f}s" if seconds < 9.95 else f"{seconds:.0f}s"


def status_table(statuses: Iterable[Status], holders: int | None = None, waiters: int | None = None) -> Table:
    """A row for each holder and waiter, up to these numbers for a name, and one that counts the rest."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("NAME", overflow="fold")
    table.add_column("KIND", no_wrap=True)
    table.add_column("HOST:PID", overflow="fold")
    table.add_column("AGE", justify="right", no_wrap=True)
    table.add_column("TOKEN", no_wrap=True)
    table.add_column("LEFT", justify="right", no_wrap=True)
    for status in statuses:
        lead = [Text(escaped(status.name), "bold"), Text(status.kind)]
        for style, *cells in _rows(status, holders, waiters):
            table.add_row(*lead, *(Text(cell, style) for cell in cells))
            lead = [Text(), Text()]
    return table


def _rows(status: Status, holders: int | None, waiters: int | None) -> Iterator[tuple[str, ...]]:
    if status.kind == "foreign":
        yield "", "another library"
    elif status.kind == "countdown":
        yield "", f"{status.left} of {status.limit} to go"
    elif not status.holders:
        yield "", "nobody"
    for holder in status.holders[:holders]:
        yield "", _who(holder), duration(holder.age), str(holder.token), duration(holder.remaining)
    if holders is not None and (more := status.holders[holders:]):
        yield "", f"+{len(more):,} holding"
    for waiter in status.waiters[:waiters]:
        yield "yellow", _who(waiter), duration(waiter.age), "waiting"
    if waiters is not None and (rest := status.waiters[waiters:]):
        yield "yellow", f"+{len(rest):,} waiting", duration(rest[0].age)
    if len(graces := status.graces) > 1:
        yield "red", f"grace differs: {', '.join(f'{grace:g}s' for grace in graces)}"


def _who(party: Holder | Waiter) -> str:
    share = " (read)" if party.mode == "read" else f" (x{party.permits})" if party.permits > 1 else ""
    return f"{escaped(party.host)}:{party.pid}{share}"
