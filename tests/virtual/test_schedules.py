"""Seeded schedules. A failure prints its seed and a trace, and `play(cast, seed)` repeats it exactly."""

import pytest

from .schedules import CASTS, hot_name, play

QUICK = 500


@pytest.mark.parametrize("cast", CASTS)
def test_the_promises_hold(cast):
    for seed in range(QUICK):
        play(cast, seed)


@pytest.mark.extended
@pytest.mark.parametrize("cast", CASTS)
def test_the_promises_hold_in_rarer_schedules(cast):
    for seed in range(QUICK, 15_000):
        play(cast, seed)


def test_a_seed_gives_the_same_run_each_time():
    def entries(seed):
        return [(repr(each), each.asked, each.granted) for each in play(hot_name, seed).referee.attempts.values()]

    for seed in range(20):
        assert entries(seed) == entries(seed) != entries(seed + 1)
