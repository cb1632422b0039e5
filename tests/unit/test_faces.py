"""The blocking and the asyncio face have the same names and signatures."""

import inspect
import pickle

import pytest

import redlatch
from redlatch import errors

CLASSES = ["Client", "Countdown", "Leader", "Lease", "Lock", "ReadWriteLock"]
ASYNCIO_NAMES = {"close": "aclose", "__enter__": "__aenter__", "__exit__": "__aexit__"}
AWAITED = {
    "Client": {"aclose", "force_release", "once", "status", "statuses"},
    "Countdown": {"count_down", "remaining", "wait"},
    "Leader": {"current", "run", "stop"},
    "Lease": {"check", "execute", "extend", "release"},
    "Lock": {"acquire", "locked", "release"},
    "ReadWriteLock": set(),
}


def public_names(cls):
    protocol = {*ASYNCIO_NAMES, *ASYNCIO_NAMES.values()}
    return {name for name in dir(cls) if not name.startswith("_") or name in protocol}


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def test_the_modules_export_the_same_names_but_for_the_shared_errors_and_records():
    shared = {*errors.__all__, *redlatch.records.__all__, "LockOptions", "asyncio"}
    assert set(redlatch.__all__) - shared == set(redlatch.asyncio.__all__) == {*CLASSES, "connect", "current_lease"}
    assert all(hasattr(face, name) for face in (redlatch, redlatch.asyncio) for name in face.__all__)


@pytest.mark.parametrize("name", ["connect", "current_lease"])
def test_functions_have_the_same_parameters_and_do_not_await(name):
    blocking, twin = getattr(redlatch, name), getattr(redlatch.asyncio, name)
    assert parameters(blocking) == parameters(twin)
    assert not inspect.iscoroutinefunction(twin)


@pytest.mark.parametrize("name", CLASSES)
def test_classes_have_the_same_members_and_parameters(name):
    blocking, twin = getattr(redlatch, name), getattr(redlatch.asyncio, name)
    assert {ASYNCIO_NAMES.get(member, member) for member in public_names(blocking)} == public_names(twin)
    for member in public_names(blocking):
        ours, theirs = getattr(blocking, member), getattr(twin, ASYNCIO_NAMES.get(member, member))
        assert type(ours) is type(theirs), member
        if callable(ours):
            assert parameters(ours) == parameters(theirs), member
            assert member.startswith("_") or (ours.__doc__ and theirs.__doc__), f"{member} has no docstring"


@pytest.mark.parametrize("name", CLASSES)
def test_only_asyncio_methods_that_do_io_are_awaited(name):
    def awaited(cls):
        members = inspect.getmembers(cls, inspect.iscoroutinefunction)
        return {member for member, _ in members if not member.startswith("_")}

    assert awaited(getattr(redlatch, name)) == set()
    assert awaited(getattr(redlatch.asyncio, name)) == AWAITED[name]


def test_the_errors_form_one_family():
    assert all(issubclass(getattr(redlatch, name), redlatch.LockError) for name in errors.__all__)
    assert issubclass(redlatch.LockBusy, TimeoutError)
    assert issubclass(redlatch.LockRecovering, redlatch.LockUnavailable)
    assert not issubclass(redlatch.LockUnavailable, redlatch.LockBusy | TimeoutError)


@pytest.mark.parametrize("name", errors.__all__)
def test_errors_can_be_pickled(name):
    kind = getattr(redlatch, name)
    copy = pickle.loads(pickle.dumps(kind("why")))
    assert (type(copy), str(copy)) == (kind, "why")


def test_a_real_lock_recovering_keeps_its_details_when_pickled(server, connect):
    with pytest.raises(redlatch.LockRecovering, match="s more") as caught:
        connect(server.url, grace=300).lock("a").acquire(blocking=False)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert str(copy) == str(caught.value)
    assert 200 < copy.remaining == caught.value.remaining <= 300
