"""Staying awake for a reply that is about to come.

From a server on the same host, a reply takes less time than it takes to put a core to sleep and wake it.
So while replies are that quick, a reader polls for them, giving way to anything else that can run.
"""

import os
import time
from functools import partial

from .clock import now

QUICK = 0.00012
# On a busy host, giving way costs a whole time slice, where a sleeper would have been woken at once.
SLICE = 0.0005
REST_PER_LOSS = 100
LONGEST_REST = 2.0

_give_way = getattr(os, "sched_yield", partial(time.sleep, 0))


class Eagerness:
    __slots__ = ("_asked", "_quick", "_resting_until")

    def __init__(self) -> None:
        self._asked = self._resting_until = 0.0
        self._quick = False

    def asked(self) -> bool:
        """Call on writing. True if it is worth polling."""
        self._asked = now()
        return self._quick and self._asked > self._resting_until

    def poll_again(self) -> bool:
        moment = now()
        if moment - self._asked > QUICK:
            return False
        _give_way()
        if (lost := now() - moment) > SLICE:
            self._resting_until = moment + min(lost * REST_PER_LOSS, LONGEST_REST)
        return True

    def answered(self) -> None:
        self._quick = now() - self._asked < QUICK
