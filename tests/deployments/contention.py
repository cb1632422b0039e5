"""Threads that count under a lock, so that a second holder shows as a lost update."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.waiting import until


class Tally:
    def __init__(self, workers):
        self.total = 0
        self.turns = [0] * workers
        self.tokens = []
        self.futures = []

    def await_turns(self, count):
        """Until every worker has had so many more."""
        goals = [turns + count for turns in self.turns]

        def reached():
            for future in self.futures:
                assert not future.done(), future.result()
            return all(turns >= goal for turns, goal in zip(self.turns, goals, strict=True))

        until(reached, 40)


@contextmanager
def contending(locks, hold=0.002):
    """One thread per lock. Any error in a thread, a loss among them, fails the test."""
    tally, stop = Tally(len(locks)), threading.Event()

    def work(index, lock):
        while not stop.is_set():
            with lock as lease:
                seen = tally.total
                time.sleep(hold)
                tally.total = seen + 1
                tally.turns[index] += 1
                tally.tokens.append(lease.tokens[min(lease.tokens)])

    with ThreadPoolExecutor(len(locks)) as pool:
        tally.futures = [pool.submit(work, index, lock) for index, lock in enumerate(locks)]
        try:
            yield tally
        finally:
            stop.set()
    for future in tally.futures:
        future.result()
    assert tally.total == sum(tally.turns)
    assert tally.tokens == sorted(set(tally.tokens))
