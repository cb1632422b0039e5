import pytest

import redlatch
from redlatch import testing


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """No test may reach a Redis that it did not start."""
    for variable in ("REDLATCH_URL", "REDIS_URL", "REDLATCH_GRACE", "REDLATCH_DURABLE"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def server():
    with testing.server() as started:
        yield started


@pytest.fixture
def connect():
    """Makes blocking clients that are closed after the test. They skip a fresh server's grace period unless told."""
    clients = []

    def make(target, **options):
        clients.append(redlatch.connect(target, **{"grace": 0} | options))
        return clients[-1]

    yield make
    for client in clients:
        client.close()


@pytest.fixture
def locks(connect, server):
    return connect(server.url)
