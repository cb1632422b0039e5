"""One round of the sale: buyer processes, the faults that strike them, and the count from the database."""

import os
import signal
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from . import shop
from .buyers import ITEM, POLL, PROCESSES, TTL, Buyers, Locking, Venue, processes

STOCK = 100
CHECKOUT = 0.005
SLOW_CHECKOUT = 0.4
FAULTS = {"kill": 80, "restart": 55, "freeze": 30}
RUSH_SECONDS, RUSH_STOCK = 1.0, 10**9


class SaleError(Exception):
    """The round could not be played to its end."""


@dataclass(frozen=True)
class Tally:
    sold: int
    late: int
    longest_wait: float

    @property
    def oversold(self) -> int:
        return max(self.sold - STOCK, 0)


@dataclass(frozen=True)
class Speed:
    sales_a_second: float
    longest_wait: float


def with_faults(locking: Locking, venue: Venue, database: Path, progress: Callable[[int], None]) -> "Sale":
    faults = {fault: stock for fault, stock in FAULTS.items() if fault != "restart" or venue.restart}
    return Sale(Buyers(locking, venue, database, CHECKOUT, faults), STOCK, venue, progress)


def rush(locking: Locking, venue: Venue, database: Path) -> Speed:
    """Sell as fast as the lock and the database allow, with no faults, no slow step and no end of stock."""
    counts: list[tuple[float, int]] = []
    buyers = Buyers(locking, venue, database, checkout=0, faults={})

    def count(sold: int) -> None:
        if sold and not buyers.board.closed:
            counts.append((time.monotonic(), sold))
            buyers.board.closed = counts[-1][0] - counts[0][0] >= RUSH_SECONDS

    sale = Sale(buyers, RUSH_STOCK, venue, count)
    list(sale.play())
    (began, before), (ended, after) = counts[0], counts[-1]
    return Speed((after - before) / (ended - began), sale.tally().longest_wait)


class Sale:
    def __init__(self, buyers: Buyers, stock: int, venue: Venue, progress: Callable[[int], None]) -> None:
        self._buyers = buyers
        self._venue = venue
        self._progress = progress
        self._processes: dict[Any, BaseProcess] = {}
        with buyers.open() as db, db:
            db.executescript(f"PRAGMA journal_mode = WAL; {shop.SCHEMA}")
            db.execute("INSERT INTO items (id, stock) VALUES (?, ?)", (ITEM, stock))

    def play(self) -> Generator[str, None, None]:
        """Run until the buyers have left, and tell of each fault."""
        try:
            for number in range(PROCESSES):
                ours, theirs = processes.Pipe()
                process = processes.Process(target=self._buyers.run, args=(number, theirs))
                process.start()
                theirs.close()
                self._processes[ours] = process
            while self._processes:
                for line in wait(list(self._processes), POLL):
                    yield from self._attend(line)
                self._sold()
        finally:
            for line in list(self._processes):
                self._kill(line)

    def tally(self) -> Tally:
        board = self._buyers.board
        return Tally(self._sold(), sum(board.late), max(board.longest_wait))

    def _sold(self) -> int:
        if time.monotonic() > self._buyers.deadline:
            raise SaleError("the sale did not end: is Redis still there?")
        with self._buyers.open() as db:
            sold: int = db.execute("SELECT count(*) FROM orders").fetchone()[0]
        self._progress(sold)
        return sold

    def _attend(self, line: Any) -> Iterator[str]:
        process = self._processes[line]
        try:
            fault = line.recv()
        except EOFError:
            self._processes.pop(line).join()
            if process.exitcode:
                raise SaleError(f"a buyer failed with status {process.exitcode}") from None
            return
        if fault == "kill":
            self._kill(line)
            yield "killed a process in mid-purchase"
            return
        before = self._sold()
        story = self._freeze(process) if fault == "freeze" else self._restart()
        yield f"{story}; others made {self._sold() - before} sales meanwhile"
        line.send("go on")

    def _kill(self, line: Any) -> None:
        process = self._processes.pop(line)
        process.kill()
        process.join()

    def _freeze(self, process: Any) -> str:
        # If another of its buyers were frozen in mid-write, SQLite's own lock would stop the whole sale.
        with self._buyers.open() as db, db:
            db.execute("BEGIN IMMEDIATE")
            os.kill(process.pid, signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
        before, started = self._sold(), time.monotonic()
        self._pass_time(TTL)
        while self._sold() == before and sum(each.is_alive() for each in self._processes.values()) > 1:
            self._pass_time(POLL)  # until someone has overtaken it
        os.kill(process.pid, signal.SIGCONT)
        return f"froze a process for {time.monotonic() - started:.1f} s"

    def _restart(self) -> str:
        assert self._venue.restart
        self._venue.restart()
        self._pass_time(SLOW_CHECKOUT)
        return "restarted Redis during a slow purchase"

    def _pass_time(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            time.sleep(POLL)
            self._sold()
