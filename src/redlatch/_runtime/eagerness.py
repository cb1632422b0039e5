"""Staying awake for a reply that is about to come.

From a server on the same host, a reply takes less time than it takes to put a core to sleep and wake it.
So while replies are that quick, a reader polls for them, giving way to anything else that can run.
"""

import os

from .clock import now

QUICK = 0.00012


class Eagerness:
    __slots__ = ("_asked", "_quick")

    def __init__(self) -> None:
        self._asked = 0.0
        self._quick = False

    def asked(self) -> bool:
        """Call on writing. True if it is worth polling."""
        self._asked = now()
        return self._quick

    def poll_again(self) -> bool:
        if now() - self._asked > QUICK:
            return False
        os.sched_yield()
        return True

    def answered(self) -> None:
        self._quick = now() - self._asked < QUICK
