"""The benchmark harness runs, and notices a lock that does not exclude. No figure is judged here."""

import subprocess
import sys

import pytest

from benchmarks.job import Failed, Job
from benchmarks.libraries import PINGS
from benchmarks.rig import ROOT, Rig
from benchmarks.worker import check


def _ratio(cell):
    return float(cell.removesuffix("x").replace(",", ""))


def test_a_quick_run_gives_ratios_and_verdicts():
    command = [sys.executable, "-m", "benchmarks", "--quick", "--markdown", "task", "guarded-1ms"]
    printed = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = [[cell.strip() for cell in line.strip("|").split("|")] for line in printed.splitlines()]

    target = next(line for line in lines if "2x redis-py" in line)
    peer = next(line for line in lines if "redis-py" in line)
    delayed = next(line for line in lines if "guarded-1ms" in line)
    assert _ratio(target[3]) == pytest.approx(_ratio(peer[-1]), abs=0.006)
    assert target[4] in ("yes", "NO")
    # Two round trips, and the relay holds each reply for at least half of the millisecond.
    assert 0 < float(delayed[-1]) < 1000
    assert "through the relay that adds 1 ms" in printed


@pytest.fixture
def rig():
    with Rig() as rig:
        rig.start({"standalone"}, skip_grace=True)
        yield rig


def test_a_contended_row_fails_without_exclusion(rig):
    with pytest.raises(Failed, match="did not exclude"):
        rig.run(Job(PINGS, processes=2, hot=True, inside=0.01), seconds=0.5)


@pytest.mark.parametrize("tokens", [(7, 9, 8), (7, 8, 8)])
def test_a_contended_row_fails_unless_tokens_rise_in_the_order_of_holding(tokens):
    def visits(tokens):
        return [(0, 0, 0, number, tokens[number]) for number in (2, 0, 1)]

    check("redlatch", visits((7, 8, 9)), counted=3)
    with pytest.raises(Failed, match="did not rise"):
        check("redlatch", visits(tokens), counted=3)


def test_buyers_who_are_not_kept_up_with_wait_from_their_arrival(rig):
    # One task, which serves at most 100 a second, so it never waits for the lock itself.
    figures = rig.run(Job(workload="arrive", arrivals=1000, tasks=1, hot=True, inside=0.01), seconds=0.2)
    assert len(figures["waits"]) == 200
    assert figures["served"] < 0.2
    assert figures["p99"] > 0.2
