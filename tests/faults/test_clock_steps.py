"""A real server whose wall clock libfaketime moves."""

import time
from pathlib import Path

import pytest

from redlatch import LockRecovering, testing
from tests.faults.scene import GRACE, Scene, answer, attempt, token
from tests.support.waiting import until

pytestmark = pytest.mark.extended

TTL = 30


class SteppedServer:
    def __init__(self, directory):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        assert library, "install Debian's libfaketime"
        self._offset = directory / "offset"
        self._offset.write_text("+0")
        self._environment = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._offset),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        # Started once as it is, so that only the server itself ever runs with the library.
        self.node = testing.server("jemalloc-bg-thread no")
        self.restart()

    def restart(self):
        with pytest.MonkeyPatch.context() as patch:
            for variable, value in self._environment.items():
                patch.setenv(variable, value)
            self.node.restart()

    def step(self, seconds):
        with self.node.redis() as client:
            offset = int(self._offset.read_text()) + seconds
            draft = self._offset.with_suffix(".new")
            draft.write_text(f"{offset:+d}")
            draft.replace(self._offset)
            until(lambda: abs(float("{}.{:06}".format(*client.time())) - time.time() - offset) < 0.5)


@pytest.fixture
def stepped(tmp_path):
    server = SteppedServer(tmp_path)
    with server.node:
        yield server


@pytest.fixture
def scene(stepped):
    with Scene(stepped.node, ttl=TTL) as scene:
        scene.skip_grace()
        yield scene


@pytest.mark.parametrize("seconds", [-3600, -5, TTL - GRACE - 3])
def test_a_step_back_or_a_short_step_forward_changes_nothing(stepped, scene, seconds):
    leases = scene.hold()
    stepped.step(seconds)
    scene.assert_kept(leases)
    for kind, lock in scene.rivals().items():
        leases[kind].extend(TTL)
        leases[kind].release()
        assert token(lock.acquire(blocking=False), kind) > token(leases[kind], kind)


def test_a_step_back_does_not_bring_a_past_grace_period_back(stepped):
    with Scene(stepped.node) as scene:
        lock = scene.client().lock("a")
        with lock as before:
            pass
        stepped.step(-3600)
        assert lock.acquire(timeout=10).token > before.token


def test_a_step_back_delays_a_dead_holders_expiry_by_its_length(stepped):
    with Scene(stepped.node, ttl=2) as scene:
        scene.skip_grace()
        paused = scene.hold_and_pause()
        stepped.step(-3600)
        until(lambda: not any(lease.valid for lease in paused.values()))
        assert scene.rivals()["lock"].acquire(timeout=0.5) is None
        stepped.step(3600)
        for lock in scene.rivals().values():
            assert lock.acquire(timeout=10)


@pytest.mark.parametrize("seconds", [TTL - 1, TTL + 1, 3600])
def test_a_step_forward_lets_no_rival_in_beside_a_paused_holder(stepped, scene, seconds):
    paused = scene.hold_and_pause()
    stepped.step(seconds)
    rivals = scene.rivals()
    assert [attempt(lock) for lock in rivals.values()] == [None] * len(rivals)
    for kind, lock in rivals.items():
        assert token(lock.acquire(timeout=10), kind) > token(paused[kind], kind)
        assert not paused[kind].valid


def test_a_live_holder_keeps_its_lease_through_a_long_step_forward(stepped, scene):
    leases = scene.hold()
    stepped.step(3600)
    scene.assert_kept(leases)
    stepped.step(3600)
    for lease in leases.values():
        lease.release()


@pytest.mark.parametrize("noticed", [False, True], ids=["before it is noticed", "after"])
def test_a_step_forward_does_not_cut_short_a_grace_period_for_a_running_client(stepped, noticed):
    with Scene(stepped.node, grace=30) as scene:
        scene.skip_grace()
        lock = scene.client().lock("a")
        lock.acquire().release()
        stepped.restart()
        assert not noticed or isinstance(answer(lock), LockRecovering)
        stepped.step(3600)
        assert isinstance(answer(lock), LockRecovering)


def test_a_restart_with_the_clock_set_back_by_less_than_grace_is_covered(stepped):
    with Scene(stepped.node, grace=3) as scene:
        scene.skip_grace()
        paused = scene.hold_and_pause()
        stepped.step(-2)
        stepped.restart()
        scene.assert_outwaited(paused)


def test_a_holder_that_comes_back_carries_the_counter_over_a_longer_step_back(stepped, scene):
    leases = scene.hold()
    stepped.step(-3600)
    stepped.restart()
    scene.assert_kept(leases)
    assert scene.client().lock("other").acquire(blocking=False).token > leases["lock"].token
