"""A loss inside an async generator ends the stream, and leaves its consumer's other work alone."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest
from fastapi import Depends, FastAPI

from redlatch import LockLost, testing
from tests.hazards.steps import LONG, SOON, all_free, soon


@asynccontextmanager
async def wrapped(lock):
    async with lock:
        yield


@asynccontextmanager
async def stacked(lock):
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(lock)
        yield


ENTRIES = {"directly": lambda lock: lock, "wrapped": wrapped, "stacked": stacked}
STEPS = {"same task": anext, "a task each": lambda items: asyncio.ensure_future(anext(items))}


async def endless(block, pause):
    async with block:
        while True:
            yield
            await asyncio.sleep(pause)


@pytest.mark.parametrize("entry", ENTRIES.values(), ids=ENTRIES)
@pytest.mark.parametrize("pause", [0, 0.001, LONG])
async def test_a_loss_at_a_yield_spares_the_consumer_and_ends_the_next_item(rival, entry, pause):
    items = endless(entry(rival.lock("feed")), pause)
    await anext(items)
    testing.lose("feed")
    await asyncio.sleep(0.05)
    with pytest.raises(LockLost):
        await soon(anext(items))
    assert asyncio.current_task().cancelling() == 0
    await all_free(rival)


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
@pytest.mark.parametrize("lost_after", [0, 0.05])
async def test_a_generator_that_is_awaiting_is_interrupted_whoever_drives_it(rival, step, lost_after):
    async def relay():
        async for item in endless(rival.lock("feed"), LONG):
            yield item

    items = relay()
    await step(items)
    asyncio.get_running_loop().call_later(lost_after, testing.lose, "feed")
    with pytest.raises(LockLost):
        await soon(step(items))
    assert asyncio.current_task().cancelling() == 0


@pytest.mark.parametrize("entry", [wrapped, stacked])
async def test_a_context_manager_still_cancels_its_body(rival, entry):
    asyncio.get_running_loop().call_later(0.2, testing.lose, "job")
    with pytest.raises(LockLost):
        async with entry(rival.lock("job")):
            await asyncio.sleep(SOON)
            pytest.fail("the body was not cancelled")


async def test_a_fastapi_dependency_still_cancels_its_endpoint(rival):
    async def dependency():
        async with rival.lock("job"):
            yield

    app = FastAPI()

    @app.get("/", dependencies=[Depends(dependency)])
    async def endpoint():
        asyncio.get_running_loop().call_soon(testing.lose, "job")
        await asyncio.sleep(SOON)
        pytest.fail("the endpoint was not cancelled")

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
        with pytest.raises(LockLost):
            await client.get("/")
