"""Runs each test that takes `stage` on every topology and face, and with every `kind` if it takes one."""

import inspect
from contextlib import ExitStack, closing

import pytest

from .faces import FACES
from .kinds import kinds_on
from .stage import Stage
from .topologies import EVERYWHERE, HOST, STARTERS, MemorySite, Site


def pytest_generate_tests(metafunc):
    if "stage" not in metafunc.fixturenames:
        return
    topologies = getattr(metafunc.function, "topologies", getattr(metafunc.module, "TOPOLOGIES", EVERYWHERE))
    if "kind" in metafunc.fixturenames:
        pairs = [pytest.param(each, kind, id=f"{kind.name}-{each}") for each in topologies for kind in kinds_on(each)]
        metafunc.parametrize(("topology", "kind"), pairs)
    else:
        metafunc.parametrize("topology", list(topologies))
    metafunc.parametrize("face", FACES.values(), ids=list(FACES))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    given = pyfuncitem.funcargs
    test = pyfuncitem.obj(**{name: given[name] for name in inspect.signature(pyfuncitem.obj).parameters})
    given["face"].run(given["stage"].perform(test))
    return True


@pytest.fixture(scope="package")
def sites(request):
    """Shared by a worker's tests. They start together, so as to outgrow the grace period together."""
    wanted = {item.callspec.params.get("topology") for item in request.session.items if hasattr(item, "callspec")}
    with ExitStack() as stack:
        yield {name: stack.enter_context(closing(Site(start()))) for name, start in STARTERS.items() if name in wanted}


@pytest.fixture
def stage(sites, topology, face, monkeypatch):
    if HOST == "kvrocks":
        monkeypatch.setenv("REDLATCH_DURABLE", "1")
    return Stage(face, topology, MemorySite() if topology == "memory" else sites[topology].aged())


@pytest.fixture
def locks(stage):
    return stage.locks


@pytest.fixture
def rival(stage):
    """A second client, as on another host."""
    return stage.rival
