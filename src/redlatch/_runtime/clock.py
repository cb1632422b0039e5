"""The clock that validity is measured on.

The core, the reactors, renewal and the memory store call `clock.now()` through the module, so a test can replace it.
"""

import math
import time
from collections.abc import Callable
from functools import partial

NEVER = math.inf

# Redlock's allowance for clocks that run at different rates.
DRIFT_RATE = 0.99
DRIFT_FIXED = 0.002

# Not time.monotonic(): it stands still while a machine is suspended, and Redis does not. On Windows it can be 15 ms
# behind, while the performance counter is exact and runs through a suspension.
now: Callable[[], float] = (
    partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
    if hasattr(time, "clock_gettime")
    else time.perf_counter
)
