"""Polling for a reply costs CPU time, so it must stop wherever it does not help."""

from types import SimpleNamespace

import pytest

from redlatch._runtime import eagerness
from redlatch._runtime.eagerness import LONGEST_REST, QUICK, SLICE, Eagerness


@pytest.fixture
def host(monkeypatch):
    host = SimpleNamespace(time=1.0, giving_way_takes=QUICK / 10)

    def give_way():
        host.time += host.giving_way_takes

    monkeypatch.setattr(eagerness, "now", lambda: host.time)
    monkeypatch.setattr(eagerness, "_give_way", give_way)
    return host


def round_trip(host, reader, seconds):
    """How often the reader polled."""
    polls, due = 0, host.time + seconds
    if reader.asked():
        while host.time < due and reader.poll_again():
            polls += 1
    host.time = max(host.time, due)
    reader.answered()
    return polls


def test_it_never_polls_across_a_network(host):
    reader = Eagerness()
    assert [round_trip(host, reader, 0.0005) for _ in range(5)] == [0] * 5


def test_it_polls_only_after_a_quick_reply(host):
    reader = Eagerness()
    polled = [round_trip(host, reader, seconds) > 0 for seconds in (QUICK / 2, QUICK / 2, 5, QUICK / 2, QUICK / 2)]
    assert polled == [False, True, True, False, True]


def test_a_reply_that_does_not_come_is_polled_for_only_briefly(host):
    reader = Eagerness()
    round_trip(host, reader, QUICK / 2)
    assert 0 < round_trip(host, reader, 60) <= 11


@pytest.mark.parametrize("lost", [2 * SLICE, 30])
def test_on_a_busy_host_it_rests_and_later_tries_again(host, lost):
    reader = Eagerness()
    round_trip(host, reader, QUICK / 2)
    host.giving_way_takes = lost
    assert round_trip(host, reader, QUICK / 2) == 1
    host.giving_way_takes = QUICK / 10
    if lost < LONGEST_REST:
        assert [round_trip(host, reader, QUICK / 2) for _ in range(5)] == [0] * 5
    round_trip(host, reader, LONGEST_REST)
    round_trip(host, reader, QUICK / 2)
    assert round_trip(host, reader, QUICK / 2) > 0
