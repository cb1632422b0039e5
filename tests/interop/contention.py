"""Threads that want a lock again the moment that they have released it."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def contending(*makers, hold=0.005):
    """One thread per function that makes a lock. Gives the list of whose turns there have been, by function."""
    turns, stop = [], threading.Event()

    def contend(make):
        while not stop.is_set():
            with make():
                turns.append(make)
                time.sleep(hold)

    with ThreadPoolExecutor(len(makers)) as pool:
        futures = [pool.submit(contend, make) for make in makers]
        try:
            yield turns
        finally:
            stop.set()
        for future in futures:
            future.result()


def changes_of_side(turns):
    turns = list(turns)
    return sum(earlier is not later for earlier, later in itertools.pairwise(turns))
