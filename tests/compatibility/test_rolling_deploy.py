"""Workers contend without a break through an upgrade and a rollback."""

import bisect
import itertools

import pytest

from tests.compatibility.fleet import PATIENCE
from tests.compatibility.worker import PERMITS
from tests.support.waiting import until

pytestmark = pytest.mark.extended

ROLES = [("lock", "stock"), ("rlock", "stock"), ("read", "catalogue"), ("write", "catalogue"), ("semaphore", "pool")]
PHASES = [{"old"}, {"old", "new"}, {"new"}, {"old", "new"}, {"old"}]
TURNS = 15


def each_has_more_turns(workers):
    for worker in workers:
        before = until(lambda worker=worker: len(turns := worker.turns()) == len(ROLES) and turns, PATIENCE)
        goal = {role: count + TURNS for role, count in before.items()}
        until(lambda worker=worker, goal=goal: all(n >= goal[role] for role, n in worker.turns().items()), PATIENCE)


def most_at_once(turns):
    """In permits, of which an exclusive holder has them all and a reader too few to matter."""
    weights = {"semaphore": 1, "read": 1 / 64}
    steps = []
    for turn in turns:
        weight = weights.get(turn["kind"], PERMITS)
        steps += [(turn["got"], weight), (turn["left"], -weight)]
    return max(itertools.accumulate(weight for _, weight in sorted(steps)))


def assert_tokens_rise(turns):
    """Holders that overlap have no order, but each is above all that had their token before it asked."""
    assert len({turn["token"] for turn in turns}) == len(turns)
    turns = sorted(turns, key=lambda turn: turn["got"])
    highest = [0, *itertools.accumulate((turn["token"] for turn in turns), max)]
    for turn in turns:
        assert turn["token"] > highest[bisect.bisect_left(turns, turn["asked"], key=lambda each: each["got"])]


def test_upgrade_and_rollback(fleet, tmp_path):
    names = {name for _, name in ROLES}
    for name in names:
        (tmp_path / name).write_text("0")
    running, history = {}, []
    for phase in [*PHASES, set()]:
        for version in phase - running.keys():
            workers = fleet.start(version, version)
            running[version] = {worker: worker.begin("contend", ROLES, str(tmp_path)) for worker in workers}
        for version in running.keys() - phase:
            for worker, contending in running.pop(version).items():
                worker.stop()
                history += contending.result(PATIENCE)
                worker.exit()
        each_has_more_turns([worker for workers in running.values() for worker in workers])

    for name in names:
        turns = sorted((turn for turn in history if turn["name"] == name), key=lambda turn: turn["token"])
        assert most_at_once(turns) == PERMITS, name
        assert_tokens_rise(turns)
        # In the order of their tokens, each holder saw every earlier write and no later one.
        writes = list(itertools.accumulate((turn["kind"] not in ("read", "semaphore") for turn in turns), initial=0))
        assert [*(turn["seen"] for turn in turns), int((tmp_path / name).read_text())] == writes, name
