"""A program whose main thread uses locks while a real timer interrupts it: python -m tests.hazards.alarms."""

import faulthandler
import itertools
import random
import signal
import sys
import threading
import time
from contextlib import contextmanager, suppress

import redlatch

ROUNDS = 1000
SECONDS = 1.5
STUCK = 15


class Alarm(TimeoutError):
    """An OSError, as the exceptions of timeout decorators often are."""


@contextmanager
def bystanders(locks, count, tolerated=()):
    """Threads that share the client, and must come to no harm."""
    stop, errors, inside = threading.Event(), [], []

    def work():
        try:
            while not stop.is_set():
                with suppress(*tolerated), locks.lock("shared") as lease:
                    inside.append(lease)
                    time.sleep(0.0005)
                    valid = [each for each in list(inside) if each.valid]
                    inside.remove(lease)
                    assert len(valid) <= 1
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=work) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]


def moments(seed):
    """Delays from a few bytecodes to a few round trips."""
    chance, end = random.Random(seed), time.monotonic() + SECONDS
    for number in range(ROUNDS):
        if number > 50 and time.monotonic() > end:
            return
        faulthandler.dump_traceback_later(STUCK, exit=True)
        yield number, 10 ** chance.uniform(-5.3, -2.7)


def kinds(locks, name):
    return locks.lock(name), locks.rlock(name), locks.rwlock(name).read, locks.multi([name, f"{name}+"])


def assert_nothing_is_kept(locks):
    faulthandler.dump_traceback_later(STUCK, exit=True)
    with locks.lock("afterwards", wait=10):
        deadline = time.monotonic() + 10
        while (left := [status for status in locks.statuses() if status.name != "afterwards"]) != []:
            assert time.monotonic() < deadline, left
            time.sleep(0.05)


def raising(seed, threads, first_use=False, body=lambda lease: None):
    """The handler raises. Each exception is kept, with its traceback, as an error reporter would."""
    raised, swallowed, turns = [], [], itertools.count()

    def handler(*_):
        raised.append(Alarm())
        raise raised[-1]

    def lock_until_raised(number):
        # In a function, because Python 3.13 leaves a loop's jump back outside the `try` around it.
        while len(raised) == number:
            with kinds(locks, f"{number}:{next(turns)}")[number % 4] as lease:
                body(lease)

    signal.signal(signal.SIGALRM, handler)
    locks = redlatch.connect(ttl=2)
    bystanding = None if first_use else locks.lock("held throughout").acquire()
    with bystanders(locks, threads):
        for number, delay in moments(seed):
            if first_use:
                locks.close()
            try:
                signal.setitimer(signal.ITIMER_REAL, delay * (3 if first_use else 1))
                lock_until_raised(number)
                swallowed.append(raised[-1])
            except Alarm:
                pass
    if bystanding:
        bystanding.release()
    assert_nothing_is_kept(locks)
    if swallowed:
        raise ExceptionGroup(f"swallowed, of {len(raised)}", swallowed)


def first_use(seed, threads):
    raising(seed, threads, first_use=True)


def executing(seed, threads):
    """hiredis crashes if a handler raises while it packs a number, so it must be given none."""
    raising(seed, threads, body=lambda lease: lease.execute(*[("PING",)] * 200))


def calling(seed, threads, action, tolerated=()):
    """The handler uses the client, as one for SIGTERM does, and returns."""
    locks, handled = redlatch.connect(ttl=2), []

    def handler(*_):
        action(locks, lease)
        handled.append(lease)

    signal.signal(signal.SIGALRM, handler)
    with bystanders(locks, threads, tolerated):
        for number, delay in moments(seed):
            lease = locks.lock(f"held:{number}").acquire()
            signal.setitimer(signal.ITIMER_REAL, delay)
            turns = itertools.count()
            # A handler that interrupted the client itself has its call finished in the background.
            while lease not in handled or lease.valid:
                with suppress(*tolerated), locks.lock(f"{number}:{next(turns)}"):
                    pass
    locks.close()
    assert_nothing_is_kept(locks)


def releasing(seed, threads):
    calling(seed, threads, lambda locks, lease: lease.release())


def closing(seed, threads):
    calling(seed, threads, lambda locks, lease: locks.close(), (redlatch.LockLost, redlatch.LockUnavailable))


if __name__ == "__main__":
    scenario, *numbers = sys.argv[1:]
    globals()[scenario](*map(int, numbers))
    print("unharmed")
