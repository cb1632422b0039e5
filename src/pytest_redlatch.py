"""Fixtures that point an application's clients at a throwaway server, or at `memory://`.

pytest loads this module on every run, so it lives outside the package and imports that only inside the fixtures.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from redlatch.testing import Server


@pytest.fixture(scope="session")
def redlatch_session_server() -> Iterator[Server]:
    """A Redis that REDLATCH_URL names until the session ends. For fixtures that outlive a test."""
    from redlatch import testing

    with testing.server() as server:
        yield from _in_use(server)


@pytest.fixture
def redlatch_server(redlatch_session_server: Server) -> Iterator[Server]:
    """That Redis, emptied for this test. Clients without a URL of their own use it, even if already connected."""
    server = redlatch_session_server
    for _ in _in_use(server):
        with server.redis() as redis:
            redis.flushall()
        yield server


@pytest.fixture
def redlatch_memory() -> Iterator[str]:
    """An empty `memory://` store, as its URL. Clients without a URL of their own use it, even if already connected."""
    from redlatch import testing
    from redlatch._stores.memory.store import MemoryLocation

    location = MemoryLocation(f"test-{uuid.uuid4().hex}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REDLATCH_URL", location.label)
        testing.reset_clients()
        yield location.label
        testing.reset_clients()
    location.discard()


def _in_use(server: Server) -> Iterator[Server]:
    from redlatch import testing

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REDLATCH_URL", server.url)
        patch.setenv("REDLATCH_GRACE", "0")
        testing.reset_clients()
        yield server
        # The test may have staged an outage.
        server.thaw()
        server.start()
        testing.reset_clients()
