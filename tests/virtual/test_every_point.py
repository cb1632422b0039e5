"""One crowd on one name, with each of its callers stopped at every point in turn. Seeds alone reach few of them."""

import itertools
from contextlib import suppress

import pytest

from .scene import Caller, Scene, locks
from .schedules import EXPECTED

# When each asks, for how long it waits, and for how long it holds. The first is on its own, and the rest are a party.
CROWD = [
    (0.01, None, 0.02),
    (0.02, None, 0),
    (0.021, 0.003, 0),
    (0.022, None, 0.15),
    (0.023, None, 0),
    (0.024, None, 0),
]


async def visit(caller, wait, seconds):
    with suppress(*EXPECTED):
        await caller.hold(locks.lock("hot", ttl=30, wait=wait), seconds)


def crowded_scene(threads, wired):
    scene = Scene()
    home, away = scene.client(threads, wired), scene.client()
    crowd = [home.spawn(visit, wait, seconds, at=when) for when, wait, seconds in CROWD]
    away.spawn(visit, None, 0, at=0.05)
    return scene, crowd


@pytest.mark.parametrize("wired", [False, True])
@pytest.mark.parametrize("victim", [*range(len(CROWD)), "closer"])
def test_a_signal_handlers_exception_harms_no_other_caller(victim, wired):
    for point in itertools.count():
        scene, crowd = crowded_scene(True, wired)
        caller = crowd[0].client.spawn(Caller.close, at=0.1) if victim == "closer" else crowd[victim]
        caller.interrupt_after = point
        scene.play()
        assert max(each.ended for each in scene.callers) < 1.5, f"only a heartbeat mended point {point}"
        if not caller.client.interrupted:
            break
    assert point > 20


@pytest.mark.parametrize("wired", [False, True])
@pytest.mark.parametrize("victim", range(len(CROWD)))
def test_a_cancellation_harms_no_other_caller(victim, wired):
    scene, crowd = crowded_scene(False, wired)
    scene.play()
    moments = [moment for moment in scene.world.steps if CROWD[victim][0] <= moment < crowd[victim].ended]
    assert moments
    for moment in moments:
        scene, crowd = crowded_scene(False, wired)
        scene.world.at(moment, crowd[victim].cancel)
        scene.play()
