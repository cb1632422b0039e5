"""A bad argument is refused at once, on both faces, by an error that names the cause.

These clients are given no server, so a call that got as far as I/O would raise LockUnavailable instead.
"""

import inspect
import itertools
import math
from datetime import timedelta
from fractions import Fraction

import pytest
import redis
import redis.asyncio

import redlatch
from tests.contract.faces import FACES
from tests.contract.kinds import kinds_on

KINDS = kinds_on("standalone")
NO_DURATIONS = [(ValueError, value) for value in (0, -5, 0.001, math.nan, math.inf, 10**400, timedelta(0))] + [
    (TypeError, value) for value in ("30", True, [30])
]


@pytest.fixture(params=FACES)
def face(request):
    return FACES[request.param]


@pytest.fixture
def client(face):
    return face.connect()


@pytest.fixture
def refused(face):
    def check(error, cause, function, /, *args, **kwargs):
        with pytest.raises(error, match=cause):
            if inspect.iscoroutine(result := function(*args, **kwargs)):
                face.run(result)

    return check


@pytest.mark.parametrize(
    ("name", "error", "cause"),
    [
        pytest.param("", ValueError, "1 to 1024 characters, not 0", id="empty"),
        pytest.param("x" * 1025, ValueError, "1 to 1024 characters, not 1025", id="long"),
        (42, TypeError, "must be a str, not int"),
        (b"a", TypeError, "must be a str, not bytes"),
        (None, TypeError, "must be a str, not NoneType"),
    ],
)
def test_a_bad_name(client, refused, name, error, cause):
    for method in ("lock", "rlock", "rwlock", "leader", "status", "statuses", "force_release"):
        refused(error, cause, getattr(client, method), name)
    refused(error, cause, client.semaphore, name, 1)
    refused(error, cause, client.countdown, name, 1)
    refused(error, cause, client.multi, ["a", name])
    refused(error, cause, client.once, name, dict, keep=1)


def test_a_senseless_duration(face, client, refused):
    for error, value in NO_DURATIONS:
        for kind, option in itertools.product(KINDS, ["ttl", "max_hold"]):
            refused(error, option, kind, client, **{option: value})
        refused(error, "ttl", face.connect, ttl=value)
        refused(error, "ttl", client.leader, "a", ttl=value)
        refused(error, "ttl", client.guarded, "a", ttl=value)
        refused(error, "ttl", client.countdown, "a", 1, ttl=value)
        refused(error, "keep", client.countdown, "a", 1, keep=value)
        refused(error, "keep", client.once, "a", dict, keep=value)


@pytest.mark.parametrize(("error", "value"), [(ValueError, -2), (ValueError, math.nan), (TypeError, "5")])
def test_a_senseless_wait(face, client, refused, error, value):
    refused(error, "wait", client.lock, "a", wait=value)
    refused(error, "min_hold", client.lock, "a", min_hold=value)
    refused(error, "grace", face.connect, grace=value)
    refused(error, "timeout", client.lock("a").acquire, timeout=value)
    refused(error, "timeout", client.countdown("a", 1).wait, value)


def test_durations_as_people_write_them_get_as_far_as_the_missing_server(client, refused):
    for options in [
        {"ttl": timedelta(minutes=5), "wait": timedelta(0)},
        {"ttl": Fraction(1, 2), "min_hold": 0},
        {"ttl": None, "wait": None, "min_hold": None, "max_hold": None, "on_lost": None},
        {"wait": -1},
        {"wait": math.inf},
    ]:
        refused(redlatch.LockUnavailable, "REDLATCH_URL", client.lock("a", **options).acquire)


def test_timeout_is_no_option_and_the_error_names_both_meanings(face, client, refused):
    for kind in KINDS:
        refused(TypeError, "ttl=.*wait=", kind, client, timeout=5)
    refused(TypeError, "ttl=.*wait=", client.lock, "a", blocking_timeout=5)
    refused(TypeError, "ttl=.*wait=", face.connect, timeout=5)
    refused(TypeError, "ttl=.*wait=", client.guarded, "a", timeout=5)
    refused(TypeError, "ttl=.*wait=", client.leader, "a", timeout=5)
    refused(TypeError, "ttl=.*wait=", client.countdown, "a", 1, timeout=5)
    refused(TypeError, "ttl=.*wait=", client.once, "a", dict, keep=1, timeout=5)


def test_bad_options(client, refused):
    refused(TypeError, "expire= is not an option", client.lock, "a", expire=5)
    refused(TypeError, "wait= is not an option", client.leader, "a", wait=5)
    refused(TypeError, "renew must be True or False", client.lock, "a", renew="no")
    refused(TypeError, "on_lost must be a function", client.lock, "a", on_lost="log")
    refused(ValueError, "min_hold.*longer than max_hold", client.lock, "a", min_hold=2, max_hold=1)
    refused(TypeError, "pass timeout=", client.lock("a").acquire, 5)
    refused(ValueError, "blocking=False", client.lock("a").acquire, blocking=False, timeout=5)
    refused(TypeError, "a listener is a function", client.add_listener, None)


def test_bad_numbers(client, refused):
    refused(ValueError, "limit must be between 1 and", client.semaphore, "a", 0)
    refused(ValueError, "limit must be between 1 and 1,000,000,000", client.semaphore, "a", 10**10)
    refused(TypeError, "limit must be a whole number", client.semaphore, "a", 2.5)
    refused(ValueError, "permits must be between 1 and 2", client.semaphore, "a", 2, permits=3)
    refused(ValueError, "permits must be between 1 and 2", client.semaphore, "a", 2, permits=0)
    refused(ValueError, "count must be between 0 and", client.countdown, "a", -1)
    refused(TypeError, "token must be a whole number", client.force_release, "a", token="*")
    refused(ValueError, "token must be between", client.force_release, "a", token=0)


def test_bad_lists_of_names(client, refused):
    refused(TypeError, "not one string", client.multi, "ab")
    refused(ValueError, "at least one name", client.multi, [])
    refused(ValueError, "at most 100,000 names", client.multi, map(str, itertools.count()))


def test_bad_settings(face, refused, monkeypatch):
    refused(TypeError, "prefix must be a str", face.connect, prefix=b"lock:")
    refused(ValueError, "prefix can have at most", face.connect, prefix="x" * 1000)
    refused(ValueError, "replicas", face.connect, replicas=-1)
    refused(ValueError, "python-redis-lock.*redisson", face.connect, interop="redlock")
    refused(TypeError, "a URL, a redis-py client or a list of them, not int", face.connect, 6379)
    refused(ValueError, "empty", face.connect, [])
    monkeypatch.setenv("REDLATCH_GRACE", "soon")
    refused(ValueError, "REDLATCH_GRACE", face.connect().status, "a")


def test_a_redis_py_client_of_the_other_face(server):
    with pytest.raises(TypeError, match=r"a blocking redis-py client: pass it to redlatch\.connect"):
        redlatch.asyncio.connect(redis.Redis.from_url(server.url))
    with pytest.raises(TypeError, match=r"an asyncio redis-py client: pass it to redlatch\.asyncio\.connect"):
        redlatch.connect(redis.asyncio.Redis.from_url(server.url))


async def send(order_id):
    pass


def test_a_template_is_checked_when_decorating(client, refused):
    for template in ("invoice:{order}", "invoice:{}", "invoice:{0}"):
        refused(ValueError, r"not one of the function's parameters \(order_id\)", client.guarded(template), send)
    refused(TypeError, "needs a name", client.guarded, send)


def test_a_call_that_cannot_name_its_lock(client, refused):
    guarded = client.guarded("{order_id}")(send)
    refused(TypeError, "no stable text", guarded, object())
    refused(TypeError, "order_id", guarded)
    refused(ValueError, "1 to 1024 characters", guarded, "")


def test_a_function_that_would_not_run_under_the_lock():
    def generate():
        yield

    async def generate_async():
        yield

    blocking, awaiting = redlatch.connect(), redlatch.asyncio.connect()
    for client, function in itertools.product([blocking, awaiting], [generate, generate_async]):
        with pytest.raises(TypeError, match="generator"):
            client.guarded("a")(function)
    with pytest.raises(TypeError, match=r"a plain function: use a client from redlatch\.connect"):
        awaiting.guarded("a")(lambda: None)
    for misuse in (
        lambda: blocking.guarded("a")(send),
        lambda: blocking.once("a", send, keep=1),
        lambda: blocking.leader("a").run(send),
        lambda: blocking.lock("a", on_lost=send),
    ):
        with pytest.raises(TypeError, match=r"an async function: use a client from redlatch\.asyncio\.connect"):
            misuse()
