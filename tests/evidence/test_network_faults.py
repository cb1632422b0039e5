"""The harness's network faults do what they say."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import redis

from chaos.network import Network, connect_from
from redlatch import testing

CLIENT, SERVER = ["127.0.1.1"], ["127.0.0.2"]


def increment_during(fault):
    """What an INCR raises under the fault, and its key's value once the network is back."""
    network = Network()
    connect_from(*CLIENT)
    with testing.server(host=SERVER[0]) as server, server.redis(socket_timeout=1) as client:
        client.ping()
        with getattr(network, fault)(SERVER, CLIENT), pytest.raises(redis.RedisError) as raised:
            client.incr("key")
        return raised.type, client.get("key")


@pytest.mark.extended
@pytest.mark.parametrize(("fault", "error"), [("lose", redis.ConnectionError), ("delay", redis.TimeoutError)])
def test_the_request_runs_and_its_reply_does_not_arrive(fault, error):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert pool.submit(increment_during, fault).result() == (error, b"1")
