"""`redlatch demo`."""

import logging
import secrets
import signal
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click
import redis
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

from .. import LockRecovering, connect, testing
from ..demo import shop
from ..demo.buyers import PROCESSES, THREADS, TTL, Locking, Venue
from ..demo.sale import RUSH_SECONDS, STOCK, SaleError, Speed, Tally, rush, with_faults
from .options import DURATION, prefix_option, url_option
from .reporting import SIGNALLED
from .tables import console


@click.command(short_help="Watch a flash sale survive crashes and a restart.")
@url_option("Use this Redis, which is never restarted or flushed. The environment is not read.")
@prefix_option
@click.option("--grace", type=DURATION, default="1s", show_default=True, help="The pause after Redis restarts.")
def demo(target: str | None, prefix: str | None, grace: float) -> None:
    """Sell 100 items with no lock, with a plain SET NX PX lock, and with redlatch.

    In each round a process of buyers is killed, Redis restarts empty, and a process is frozen past its lease. Then
    each lock's sales a second are counted, with no faults. It runs on a throwaway server. The exit status is 1 if
    redlatch oversold.
    """
    screen = console()
    logging.getLogger("redlatch").setLevel(logging.ERROR)  # the losses are staged, and are told as such
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(SIGNALLED + number))
    try:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="redlatch-demo-")))
            restart = None
            if target is None:
                server = stack.enter_context(testing.server())
                target, restart = server.url, server.restart
            # A prefix of its own keeps the demo's short grace away from the records of real locks.
            venue = Venue(
                target,
                f"{'lock:' if prefix is None else prefix}~demo:",
                grace,
                f"{{stock}}:{secrets.token_hex(4)}",
                restart,
            )
            rounds = _rounds(venue, screen)
            buyers = f"{PROCESSES} processes of {THREADS} buyers"
            screen.print(f"A flash sale: {buyers}, {STOCK} items in SQLite, leases of {TTL:g} s.")
            tallies = {each: _play(each, venue, folder / f"{each}.db", screen) for each in rounds}
            screen.print("", _table(tallies), sep="")
            screen.print(
                f"\nThe same buyers for {RUSH_SECONDS:g} s, with no faults, no slow checkout and endless stock:"
            )
            locked: list[Locking] = [each for each in rounds if each != "no lock"]
            speeds = {each: rush(each, venue, folder / f"{each} rush.db") for each in locked}
    except (SaleError, testing.ServerError) as error:
        raise click.ClickException(str(error)) from None
    screen.print("", _speed_table(speeds), "", sep="")
    screen.print(f"The code to copy: {shop.__file__}", soft_wrap=True)
    if tallies["redlatch"].oversold:
        raise click.ClickException("redlatch oversold")


def _rounds(venue: Venue, screen: Console) -> list[Locking]:
    if venue.restart is None:
        with connect(venue.url, prefix=venue.prefix, grace=venue.grace) as locks, suppress(LockRecovering):
            locks.lock(venue.name).acquire(blocking=False)  # so that a bad URL fails here, and not in every buyer
        screen.print("This Redis is yours, so the restart is left out.")
        if not _takes_plain_lock(venue):
            screen.print("So is the plain lock, which needs the redis:// URL of a single server.")
            return ["no lock", "redlatch"]
    return ["no lock", "SET NX PX", "redlatch"]


def _takes_plain_lock(venue: Venue) -> bool:
    # redis-py would read a list of URLs as its first server, and drop the database number.
    if venue.url.count("://") == 1:
        with suppress(ValueError, redis.RedisError), venue.plain_lock():
            return True
    return False


def _play(locking: Locking, venue: Venue, database: Path, screen: Console) -> Tally:
    screen.print(f"\n{locking}", style="bold")
    columns = TextColumn(" "), BarColumn(), TextColumn("{task.completed} sold")
    # Without a refreshing thread, because the buyers are forked.
    with Progress(*columns, console=screen, auto_refresh=False, redirect_stderr=False) as progress:
        bar = progress.add_task("", total=STOCK)
        sale = with_faults(locking, venue, database, lambda sold: progress.update(bar, completed=sold, refresh=True))
        with closing(sale.play()) as faults:
            for fault in faults:
                screen.print(f"  {fault}")
        return sale.tally()


def _empty_table(*headings: str) -> Table:
    table = Table("", box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="right")
    return table


def _speed_table(speeds: dict[Locking, Speed]) -> Table:
    table = _empty_table("Sales a second", "Longest wait")
    for locking, speed in speeds.items():
        table.add_row(locking, f"{speed.sales_a_second:,.0f}", f"{speed.longest_wait:.2f} s")
    return table


def _table(tallies: dict[Locking, Tally]) -> Table:
    table = _empty_table("Sold", "Oversold", "Late writes refused", "Longest wait")
    for locking, tally in tallies.items():
        cells = str(tally.sold), str(tally.oversold), str(tally.late), f"{tally.longest_wait:.2f} s"
        table.add_row(locking, *cells, style="red" if tally.oversold else "green")
    return table
