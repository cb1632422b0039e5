"""Many callers in each process want one name, in both versions at once."""

import itertools
import time
from collections import Counter

import pytest

from tests.compatibility.fleet import PATIENCE
from tests.compatibility.worker import CROWD, TURN
from tests.support.waiting import until

pytestmark = pytest.mark.extended

NAME = "hot"
TURNS = 10 * CROWD
TTL = 2


class Sale:
    def __init__(self, ledger):
        self._ledger, self._crowds = ledger, {}
        ledger.touch()

    def join(self, worker, **options):
        self._crowds[worker] = worker.begin("crowd", NAME, str(self._ledger), **options)

    def kill(self, worker):
        worker.kill()
        del self._crowds[worker]

    def turns(self):
        """Each is (the count that the holder read, its token, its process), in the order of holding."""
        written = self._ledger.read_bytes()
        return list(TURN.iter_unpack(written[: len(written) - len(written) % TURN.size]))

    def by_process(self):
        return Counter(process for _, _, process in self.turns())

    def each_has_more_turns(self):
        before = self.by_process()

        def done():
            assert not [crowd.result() for crowd in self._crowds.values() if crowd.done()]
            gained = self.by_process() - before
            return all(gained[worker.process.pid] >= TURNS for worker in self._crowds)

        until(done, PATIENCE)

    def end_and_check(self):
        for worker in self._crowds:
            worker.stop()
        for worker, crowd in self._crowds.items():
            assert crowd.result(PATIENCE) == self.by_process()[worker.process.pid]
        counts, tokens, _ = zip(*self.turns(), strict=True)
        assert [(place, count) for place, count in enumerate(counts) if place != count][:3] == []
        assert [(first, then) for first, then in itertools.pairwise(tokens) if then <= first][:3] == []


@pytest.fixture
def sale(tmp_path):
    return Sale(tmp_path / "ledger")


def test_crowds_of_both_versions_take_turns(fleet, sale):
    for worker in fleet.start("old", "old", "new", "new"):
        sale.join(worker)
    for worker in fleet.start("new", "new"):
        sale.join(worker, await_release=False)
    for _ in range(5):
        sale.each_has_more_turns()
    sale.end_and_check()


@pytest.mark.parametrize("face", ["blocking", "asyncio"])
@pytest.mark.parametrize("held_for", [0, 1.25 * TTL], ids=["just after a hand-over", "after renewals"])
def test_a_process_is_killed_while_its_callers_hold_and_wait(fleet, sale, face, held_for):
    for worker in fleet.start("old", "old", "new"):
        sale.join(worker)
    [doomed] = fleet.start("new", faces=[face])
    sale.join(doomed, ttl=TTL)
    sale.each_has_more_turns()

    turns = doomed.stall()
    time.sleep(held_for)
    assert len(sale.turns()) == turns
    sale.kill(doomed)
    # With room for a busy machine. One ttl for each dead caller would be far longer.
    until(lambda: len(sale.turns()) > turns, 3 * TTL)
    sale.each_has_more_turns()
    sale.end_and_check()
