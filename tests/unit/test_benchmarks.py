"""The benchmark harness runs, and notices a lock that does not exclude. No figure is judged here."""

import subprocess
import sys

import pytest

from benchmarks.job import Failed, Job
from benchmarks.libraries import PINGS
from benchmarks.rig import ROOT, Rig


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
    # Two round trips of over a millisecond each.
    assert 0 < float(delayed[-1]) < 500


def test_a_contended_row_fails_without_exclusion():
    with Rig() as rig:
        rig.start({"standalone"}, skip_grace=True)
        with pytest.raises(Failed, match="did not exclude"):
            rig.run(Job(PINGS, processes=2, hot=True, inside=0.01), seconds=0.5)
