"""Log handlers, listeners and callbacks may be slow, and may use the client."""

import asyncio
import logging
import threading
from contextvars import ContextVar

import pytest

from tests.hazards.steps import SOON, TTL, join_queue, soon
from tests.support.waiting import async_until, logged


@pytest.fixture
def on_log(caplog):
    """Has a function called for each record."""
    handler, logger = logging.Handler(), logging.getLogger("redlatch")
    caplog.set_level(logging.INFO, "redlatch")

    def install(emit):
        handler.emit = emit
        logger.addHandler(handler)

    yield install
    logged(caplog)
    logger.removeHandler(handler)


async def lose_a_lease(locks, admin):
    await locks.lock("job", max_hold=0.1).acquire()


async def fail_in_a_callback(locks, admin):
    await locks.lock("job", ttl=0.1, renew=False, on_lost=lambda lease: 1 / 0).acquire()


async def wait_for_oneself(locks, admin):
    await locks.lock("job").acquire()
    await locks.lock("job").acquire(timeout=0.01)


async def wait_without_a_subscription(locks, admin):
    await locks.lock("job").acquire()
    await join_queue(locks, locks.lock("job"), timeout=0.5)


@pytest.mark.parametrize("cause", [lose_a_lease, fail_in_a_callback, wait_for_oneself, wait_without_a_subscription])
async def test_a_slow_log_handler_costs_no_lease(client, server, admin, on_log, cause):
    entered, let_go = threading.Event(), threading.Event()
    on_log(lambda record: (entered.set(), let_go.wait(2 * TTL)))
    if cause is wait_without_a_subscription:
        admin.execute_command("ACL", "SETUSER", "default", "-subscribe")
    locks = client(server.url)
    bystander = await locks.lock("bystander", ttl=TTL).acquire()
    await cause(locks, admin)
    await async_until(entered.is_set)
    await asyncio.sleep(1.2 * TTL)
    let_go.set()
    await bystander.release()


async def test_a_log_handler_may_use_the_client(locks, on_log):
    seen = []
    on_log(lambda record: seen.append(locks.status("job").name))
    locks.lock("job", max_hold=0.1).acquire()
    assert await async_until(lambda: seen) == ["job"]


async def test_a_log_handler_sees_the_callers_context(rival, on_log):
    request, seen = ContextVar("request"), []
    on_log(lambda record: seen.append(request.get(None)))
    request.set("7")
    await wait_for_oneself(rival, None)
    assert await async_until(lambda: seen) == ["7"]


async def test_the_last_lines_are_written_before_the_exit(spawn):
    child = spawn("""
        import logging
        handler = logging.Handler()
        handler.emit = lambda record: (time.sleep(0.2), say(record.levelname))
        logging.getLogger().addHandler(handler)

        async def main():
            locks = connect()
            await locks.lock("job").acquire()
            await locks.lock("job").acquire(timeout=0.01)

        run(main)
    """)
    assert await child.finish() == ["WARNING"]


async def test_a_slow_listener_in_one_thread_stops_no_renewal(open_on, server):
    locks, let_go = open_on("blocking", server.url, ttl=TTL), threading.Event()
    bystander = await locks.lock("bystander").acquire()
    locks.add_listener(lambda event: let_go.wait(SOON))
    slow = asyncio.create_task(locks.lock("job").acquire())
    await asyncio.sleep(1.2 * TTL)
    assert bystander.valid
    let_go.set()
    assert (await soon(slow)).valid
