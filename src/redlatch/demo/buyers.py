"""A process of buyers, each a thread that buys again and again."""

import ctypes
import multiprocessing
import os
import signal
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

import redis

import redlatch

from . import shop

ITEM = 42
PROCESSES, THREADS = 4, 8
TTL = 1.0
POLL = 0.02
LONGEST_ROUND = 60.0

Locking = Literal["no lock", "SET NX PX", "redlatch"]
processes = multiprocessing.get_context("fork")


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


class Board(ctypes.Structure):
    """Memory that all processes share. Each buyer writes only to its own places, so a kill leaves nothing locked."""

    _fields_ = (
        ("closed", ctypes.c_bool),
        ("late", ctypes.c_int * (PROCESSES * THREADS)),
        ("longest_wait", ctypes.c_double * (PROCESSES * THREADS)),
    )


class Buyers:
    """`faults` gives the stock at which each strikes: the first buyer who reads that or less, before its write."""

    def __init__(self, locking: Locking, venue: Venue, database: Path, checkout: float, faults: dict[str, int]) -> None:
        self.board = processes.RawValue(Board)
        self.deadline = time.monotonic() + LONGEST_ROUND + 2 * venue.grace
        self._locking = locking
        self._venue = venue
        self._database = database
        self._checkout = checkout
        self._faults = [(fault, stock, processes.Semaphore()) for fault, stock in faults.items()]
        self._being_struck = threading.Lock()
        self._director = os.getpid()

    @contextmanager
    def open(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._database, timeout=LONGEST_ROUND)) as db:
            db.execute("PRAGMA synchronous = OFF")
            yield db

    def run(self, process: int, director: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        buyer = partial(self._buy_until_sold_out, self._way_to_buy(), director)
        with ThreadPoolExecutor(THREADS) as threads:
            list(threads.map(buyer, range(process * THREADS, (process + 1) * THREADS)))

    def _way_to_buy(self) -> Callable[..., shop.Outcome]:
        if self._locking == "redlatch":
            return partial(shop.buy, self._venue.lock())
        if self._locking == "SET NX PX":
            return partial(shop.buy_with_plain_lock, self._venue.plain_lock())
        return shop.buy_unlocked

    def _buy_until_sold_out(self, buy: Callable[..., shop.Outcome], director: Connection, buyer: int) -> None:
        board, outcome, arrived = self.board, None, 0.0

        def checkout(stock: int) -> None:
            board.longest_wait[buyer] = max(board.longest_wait[buyer], time.monotonic() - arrived)
            self._meet_fault(stock, director)
            if self._checkout:
                time.sleep(self._checkout)

        with self.open() as db:
            while outcome != "sold out" and not board.closed and os.getppid() == self._director:
                arrived = time.monotonic()
                outcome = self._through_outages(partial(buy, db, ITEM, checkout))
                board.late[buyer] += outcome == "late"

    def _meet_fault(self, stock: int, director: Connection) -> None:
        # One at a time, because a process's buyers share its line to the director.
        if not self._being_struck.acquire(blocking=False):
            return
        try:
            for fault, strikes_at, pending in self._faults:
                if stock <= strikes_at and pending.acquire(block=False):
                    director.send(fault)
                    if director.poll(LONGEST_ROUND):
                        director.recv()
                    return
        finally:
            self._being_struck.release()

    def _through_outages(self, purchase: Callable[[], shop.Outcome]) -> shop.Outcome:
        while True:
            try:
                return purchase()
            except (redis.ConnectionError, redis.TimeoutError, redlatch.LockUnavailable):
                if time.monotonic() > self.deadline:
                    raise
                time.sleep(POLL)
