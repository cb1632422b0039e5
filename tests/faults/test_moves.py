"""Tokens rise across a move to another server or database, and across its rollback."""

import time
from contextlib import ExitStack

import pytest

from redlatch import testing
from tests.faults.scene import HELD


def databases(stack):
    url = stack.enter_context(testing.server()).url
    return url, url.removesuffix("0") + "1"


def servers(stack):
    return [stack.enter_context(testing.server()).url for _ in range(2)]


def a_server_and_redlock(stack):
    return stack.enter_context(testing.server()).url, stack.enter_context(testing.redlock(nodes=3)).target


@pytest.mark.parametrize("homes", [databases, servers, a_server_and_redlock])
def test_there_and_back_and_there_again(homes, connect):
    with ExitStack() as stack:
        clients = [connect(target, grace=0.2) for target in homes(stack)]
        for kind in "lock", "read", "multi":
            tokens = []
            for locks in clients * 2:
                for _ in range(3):
                    with HELD[kind](locks, "row") as lease:
                        tokens.append(lease.tokens["row"])
                time.sleep(0.11)  # Redlock's tokens follow the clock in steps of 0.1 s
            assert tokens == sorted(set(tokens)), kind
