"""Short seeded runs of the fault harness."""

import pytest
from click.testing import CliRunner

from chaos.__main__ import main
from chaos.faults import possible, schedule
from chaos.plan import PEERS, TOPOLOGIES, Plan
from chaos.runs import run_all


def plan(topology, kinds, library="redlatch", rounds=1, seed=1, namespace=False, comparing=False):
    return Plan(topology, library, seed, kinds, rounds * len(kinds), 0, 4, 80, namespace, comparing)


def assert_clean(outcome):
    assert outcome.violations == []
    assert {fault.kind for fault in outcome.faults} == set(outcome.plan.kinds)
    assert outcome.acquisitions > 100
    assert outcome.updates > 0


def test_one_server_keeps_the_promises():
    kinds = "kill-client", "freeze-client", "restart-empty", "restart-stale", "delete-keys", "move-and-roll-back"
    assert_clean(*run_all([plan("standalone", kinds)], jobs=1))


@pytest.mark.extended
def test_every_topology_keeps_the_promises_through_every_fault():
    for outcome in run_all([plan(each, possible(each, True), namespace=True) for each in TOPOLOGIES], jobs=6):
        assert_clean(outcome)


@pytest.mark.extended
def test_the_checker_finds_two_holders_without_grace_and_in_the_peers():
    kinds = "restart-empty", "flush"
    plans = [plan("standalone", kinds, library, rounds=4, comparing=True) for library in ("grace=0", *PEERS)]
    for outcome in run_all(plans, jobs=4):
        found = {violation.kind for violation in outcome.violations}
        assert "overlap" in found, outcome.plan.library
        assert "crash" not in found, outcome.violations


@pytest.mark.extended
def test_a_pause_alone_does_not_count_against_a_peer():
    plans = [plan("standalone", ("freeze-client", "freeze-server"), library, comparing=True) for library in PEERS]
    for outcome in run_all(plans, jobs=3):
        assert outcome.acquisitions > 0
        assert "overlap" not in {violation.kind for violation in outcome.violations}


def test_the_seed_alone_fixes_the_schedule():
    def steps(**options):
        faults = schedule(plan("standalone", possible("standalone", True), rounds=2, **options))
        return [(kind, random.random()) for kind, random in faults]

    assert steps() == steps(library="pottery")
    assert steps() != steps(seed=2)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("run --topology standalone --fault move-slot", "none of those faults"),
        ("run --no-namespace --fault partition", "none of those faults"),
        ("run --topology redlock --library redis-py", "only pottery"),
    ],
)
def test_a_run_that_would_do_nothing_is_refused(arguments, complaint):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert complaint in result.output
