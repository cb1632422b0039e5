"""A process that outlives a killed or stopped `redlatch run`, and ends its job in time.

It reads orders, each "group signal deadline": send the signal from then on, unless another order comes first.
The end of its input means that the wrapper is dead. It runs as a script, so it imports nothing of redlatch.
"""

import os
import select
import signal
import time

REPEAT = 0.05
# A wait does not count the time for which the machine sleeps, so the clock is read this often.
LONGEST_WAIT = 0.25
CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def now() -> float:
    """The same in every process."""
    return time.clock_gettime(CLOCK)


def signal_group(group: int, number: int) -> bool:
    """False if the group has no process left that we may signal."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def stand_guard() -> None:
    for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    group, number, deadline, unread = 0, 0, float("inf"), b""
    while True:
        if select.select([0], [], [], min(max(deadline - now(), 0), LONGEST_WAIT))[0]:
            if not (data := os.read(0, 65536)):
                break
            *orders, unread = (unread + data).split(b"\n")
            for words in map(bytes.split, orders):
                group, number, deadline = int(words[0]), int(words[1]), float(words[2])
        elif now() >= deadline:
            if not signal_group(group, number) or number == signal.SIGKILL:
                # Its id may go to another group now.
                group, deadline = 0, float("inf")
            else:
                deadline = now() + REPEAT
    if group:
        signal_group(group, signal.SIGKILL)


if __name__ == "__main__":
    stand_guard()
