"""One round of the sale: buyer processes, the faults that strike them, and the count from the database."""

import multiprocessing
import os
import signal
import sqlite3
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Literal

import redis

import redlatch

from . import shop

ITEM = 42
STOCK = 100
BUYERS = 5
TTL = 1.0
CHECKOUT = 0.005
SLOW_CHECKOUT = 0.4
POLL = 0.02
LONGEST_ROUND = 60.0
# Each fault strikes the first buyer who reads this stock or less, between its read and its write.
FAULTS = {"kill": 80, "restart": 55, "freeze": 30}
BOOKS = "CREATE TABLE attempts (waited REAL NOT NULL, outcome TEXT NOT NULL);"

Locking = Literal["no lock", "SET NX PX", "redlatch"]
processes = multiprocessing.get_context("fork")


class SaleError(Exception):
    """The round could not be played to its end."""


@dataclass(frozen=True)
class Venue:
    """Where the locks are. `restart` is None unless the server is the demo's own."""

    url: str
    prefix: str
    grace: float
    name: str
    restart: Callable[[], None] | None

    def lock(self) -> redlatch.Lock:
        return redlatch.connect(self.url, prefix=self.prefix, ttl=TTL, grace=self.grace).lock(self.name)

    def plain_lock(self) -> Any:
        client = redis.Redis.from_url(self.url, socket_timeout=TTL, socket_connect_timeout=TTL)
        return client.lock(f"{self.prefix}plain:{self.name}", timeout=TTL, sleep=POLL)


@dataclass(frozen=True)
class Tally:
    sold: int
    late: int
    longest_wait: float

    @property
    def oversold(self) -> int:
        return max(self.sold - STOCK, 0)


class Sale:
    def __init__(self, locking: Locking, venue: Venue, database: Path, progress: Callable[[int], None]) -> None:
        self._locking = locking
        self._venue = venue
        self._database = database
        self._progress = progress
        self._pending = {fault: processes.Semaphore() for fault in FAULTS if fault != "restart" or venue.restart}
        self._deadline = time.monotonic() + LONGEST_ROUND + 2 * venue.grace
        self._buyers: dict[Any, BaseProcess] = {}
        with self._open() as db, db:
            db.executescript(f"PRAGMA journal_mode = WAL; {shop.SCHEMA} {BOOKS}")
            db.execute("INSERT INTO items (id, stock) VALUES (?, ?)", (ITEM, STOCK))

    def play(self) -> Generator[str, None, None]:
        """Run until the buyers find nothing left, and tell of each fault."""
        try:
            for _ in range(BUYERS):
                ours, theirs = processes.Pipe()
                buyer = processes.Process(target=self._buy_until_sold_out, args=(theirs,))
                buyer.start()
                theirs.close()
                self._buyers[ours] = buyer
            while self._buyers:
                for line in wait(list(self._buyers), POLL):
                    yield from self._attend(line)
                self._sold()
        finally:
            for line in list(self._buyers):
                self._kill(line)

    def tally(self) -> Tally:
        with self._open() as db:
            [(late, longest)] = db.execute("SELECT total(outcome = 'late'), max(waited) FROM attempts")
        return Tally(self._sold(), int(late), longest)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._database, timeout=LONGEST_ROUND)) as db:
            db.execute("PRAGMA synchronous = OFF")
            yield db

    def _sold(self) -> int:
        if time.monotonic() > self._deadline:
            raise SaleError("the sale did not end: is Redis still there?")
        with self._open() as db:
            sold: int = db.execute("SELECT count(*) FROM orders").fetchone()[0]
        self._progress(sold)
        return sold

    def _attend(self, line: Any) -> Iterator[str]:
        buyer = self._buyers[line]
        try:
            fault = line.recv()
        except EOFError:
            self._buyers.pop(line).join()
            if buyer.exitcode:
                raise SaleError(f"a buyer failed with status {buyer.exitcode}") from None
            return
        if fault == "kill":
            self._kill(line)
            yield "killed a buyer in mid-purchase"
            return
        before = self._sold()
        story = self._freeze(buyer) if fault == "freeze" else self._restart()
        yield f"{story}; others made {self._sold() - before} sales meanwhile"
        line.send("go on")

    def _kill(self, line: Any) -> None:
        buyer = self._buyers.pop(line)
        buyer.kill()
        buyer.join()

    def _freeze(self, buyer: Any) -> str:
        os.kill(buyer.pid, signal.SIGSTOP)
        before, started = self._sold(), time.monotonic()
        self._pass_time(TTL)
        while self._sold() == before and sum(each.is_alive() for each in self._buyers.values()) > 1:
            self._pass_time(POLL)  # until someone has overtaken it
        os.kill(buyer.pid, signal.SIGCONT)
        return f"froze a buyer for {time.monotonic() - started:.1f} s"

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

    # The rest runs in a buyer's process.

    def _buy_until_sold_out(self, director: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        buy, parent, outcome = self._way_to_buy(), os.getppid(), None
        arrived = waited = 0.0

        def checkout(stock: int) -> None:
            nonlocal waited
            waited = time.monotonic() - arrived
            for fault, pending in self._pending.items():
                if stock <= FAULTS[fault] and pending.acquire(block=False):
                    director.send(fault)
                    if director.poll(LONGEST_ROUND):
                        director.recv()
                    break
            time.sleep(CHECKOUT)

        with self._open() as db:
            while outcome != "sold out" and os.getppid() == parent:
                arrived, waited = time.monotonic(), 0.0
                outcome = self._through_outages(partial(buy, db, ITEM, checkout))
                with db:
                    db.execute("INSERT INTO attempts VALUES (?, ?)", (waited, outcome))

    def _way_to_buy(self) -> Callable[..., shop.Outcome]:
        if self._locking == "redlatch":
            return partial(shop.buy, self._venue.lock())
        if self._locking == "SET NX PX":
            return partial(shop.buy_with_plain_lock, self._venue.plain_lock())
        return shop.buy_unlocked

    def _through_outages(self, purchase: Callable[[], shop.Outcome]) -> shop.Outcome:
        while True:
            try:
                return purchase()
            except (redis.ConnectionError, redis.TimeoutError, redlatch.LockUnavailable):
                if time.monotonic() > self._deadline:
                    raise
                time.sleep(POLL)
