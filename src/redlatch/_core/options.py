"""Checking arguments, and the limits on them."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from typing import Any

from .._port import Ask
from .._runtime.clock import NEVER

Duration = float | timedelta

MAX_NAME = 1024
MAX_NAMES = 100_000
MAX_COUNT = 1_000_000_000
SHORTEST = 0.05
LONGEST = 365 * 24 * 3600.0
DEFAULT_GRACE = 10.0
UNITS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
SWITCH = dict.fromkeys(["1", "true", "yes", "on"], True) | dict.fromkeys(["0", "false", "no", "off", ""], False)
LOCK_OPTIONS = frozenset({"ttl", "grace", "wait", "renew", "min_hold", "max_hold", "on_lost", "await_release"})


@dataclass(slots=True)
class Spec:
    """Everything about a lock but its name. It is never changed."""

    kind: str
    ask: Ask
    reentrant: bool = False
    wait: float | None = None  # None if the user stated none
    min_hold: float = 0.0
    max_hold: float = NEVER
    longest_hold: float = NEVER  # `max_hold`, or a fixed ttl
    on_lost: Callable[[Any], object] | None = None
    await_release: bool = True
    stopped: Callable[[], bool] | None = None  # whether a leader has been told to stop

    def with_options(self, options: Mapping[str, Any]) -> "Spec":
        if not options.keys() <= LOCK_OPTIONS:
            refuse_unknown(options.keys() - LOCK_OPTIONS)
        get = options.get
        ttl, grace, wait, renew, on_lost = get("ttl"), get("grace"), get("wait"), get("renew", True), get("on_lost")
        for switch in ("renew", "await_release"):
            if type(get(switch, True)) is not bool:
                raise TypeError(f"{switch} must be True or False, not {get(switch)!r}")
        if on_lost is not None and not callable(on_lost):
            raise TypeError(f"on_lost must be a function that takes the lease, not {on_lost!r}")
        least = 0.0 if (given := get("min_hold")) is None else seconds("min_hold", given, shortest=0)
        most = NEVER if (given := get("max_hold")) is None else seconds("max_hold", given)
        if least > most:
            raise ValueError(f"min_hold ({least:g} s) is longer than max_hold ({most:g} s)")
        grace = None if grace is None else grace_period(grace)
        # A lease outlasts an outage only for the lesser of the two.
        usual = max(self.ask.ttl, grace) if grace and renew else self.ask.ttl
        ttl = min(usual if ttl is None else seconds("ttl", ttl), most)
        ask = Ask(self.ask.share, ttl, grace, not renew)
        wait = None if wait is None else waiting_time("wait", wait)
        longest, await_release = most if renew else ttl, get("await_release", True)
        return Spec(self.kind, ask, self.reentrant, wait, least, most, longest, on_lost, await_release)


def refuse_unknown(options: Iterable[str]) -> None:
    for option in sorted(options):
        if option in ("timeout", "blocking_timeout"):
            raise TypeError(
                f"{option}= is not an option: use ttl= for how long a dead holder blocks others, "
                "and wait= for how long to wait"
            )
        raise TypeError(f"{option}= is not an option")


def _number(option: str, value: object) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float | Real):
        raise TypeError(f"{option} must be seconds or a timedelta, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        return math.inf


def seconds(option: str, value: object, shortest: float = SHORTEST) -> float:
    number = _number(option, value)
    if not shortest <= number <= LONGEST:
        raise ValueError(f"{option} must be between {shortest:g} seconds and a year, not {value!r}")
    return number


def waiting_time(option: str, value: object) -> float:
    number = _number(option, value)
    if number == -1 or number > LONGEST:
        return NEVER
    if not number >= 0:
        raise ValueError(f"{option} must be 0 or more seconds, or -1 for no limit, not {value!r}")
    return number


def wait_for(spec: Spec, blocking: bool, timeout: object) -> float | None:
    """The wait that the arguments of `acquire` ask for."""
    if blocking is True:
        return spec.wait if timeout is None else waiting_time("timeout", timeout)
    if blocking is not False:
        raise TypeError(f"blocking must be True or False, not {blocking!r}; to limit the wait, pass timeout=")
    if timeout is not None and timeout not in (-1, 0):
        raise ValueError("a timeout makes no sense with blocking=False")
    return 0.0


def read_duration(text: str) -> float | None:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s|m|h|d|)", text.strip())
    return None if match is None else float(match[1]) * UNITS[match[2]]


def grace_period(value: object) -> float:
    """None reads REDLATCH_GRACE."""
    option = "grace"
    if value is None:
        option, text = "REDLATCH_GRACE", os.environ.get("REDLATCH_GRACE", "").strip()
        value = read_duration(text) if text else DEFAULT_GRACE
        if value is None:
            raise ValueError(f"REDLATCH_GRACE must be a duration such as 10, 1.5s or 500ms, not {text!r}")
    return 0.0 if _number(option, value) == 0 else seconds(option, value)


def durability(value: object) -> bool:
    """None reads REDLATCH_DURABLE."""
    if value is None:
        text = os.environ.get("REDLATCH_DURABLE", "")
        if (value := SWITCH.get(text.strip().lower())) is None:
            raise ValueError(f"REDLATCH_DURABLE must be 1, true, yes or on, or 0, false, no or off, not {text!r}")
    if type(value) is not bool:
        raise TypeError(f"durable must be True or False, not {value!r}")
    return value


def order_within(value: object) -> float:
    if not 0 <= (number := _number("order_within", value)) <= 1:
        raise ValueError(f"order_within must be between 0 and 1 second, not {value!r}")
    return number


def whole(option: str, value: object, least: int = 1, most: int = MAX_COUNT) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{option} must be a whole number, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{option} must be between {least} and {most:,}, not {value}")
    return value


def lock_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a lock's name must be a str, not {type(name).__name__}")
    if not 0 < len(name) <= MAX_NAME:
        raise ValueError(f"a lock's name must have 1 to {MAX_NAME} characters, not {len(name)}")
    return name


def lock_names(names: Iterable[str]) -> tuple[str, ...]:
    """Sorted: taking names in one order everywhere is what rules out deadlock."""
    if isinstance(names, str | bytes):
        raise TypeError("multi() takes a list of names, not one string")
    distinct = set()
    for position, name in enumerate(names):
        if position == MAX_NAMES:
            raise ValueError(f"multi() takes at most {MAX_NAMES:,} names")
        distinct.add(lock_name(name))
    if not distinct:
        raise ValueError("multi() needs at least one name")
    return tuple(sorted(distinct))
