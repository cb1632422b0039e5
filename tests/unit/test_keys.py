"""The names of keys and requests."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from redlatch._stores.redis.keys import Ids, Keys, origin

pieces = st.sampled_from(["~redlatch:", "name:", "0:state", "{", "}", "\0", "\ud800", "\udc00"]) | st.characters()
names = st.lists(pieces, min_size=1, max_size=5).map("".join)


@pytest.mark.parametrize("prefix", ["lock:", "", "}"])
def test_every_cluster_slot_has_records_of_its_own(prefix):
    keys, slots = Keys(prefix, 0, clustered=True), range(REDIS_CLUSTER_HASH_SLOTS)
    assert [key_slot(keys.own(slot, b"state")) for slot in slots] == list(slots)


def test_a_hash_tag_in_the_prefix_puts_everything_in_its_slot():
    keys = Keys("app:{locks}:", 0, clustered=True)
    key = keys.lock("{other}")
    assert keys.slot(key) == key_slot(key) == key_slot(keys.own(keys.slot(key), b"state")) == key_slot(b"locks")


@pytest.mark.parametrize("prefix", ["{", "a{b", "{}", "{}{a}"])
def test_half_a_hash_tag_in_the_prefix_is_refused_in_a_cluster_only(prefix):
    with pytest.raises(ValueError, match="whole hash tag"):
        Keys(prefix, 0, clustered=True)
    assert Keys(prefix, 0, clustered=False).lock("a") == f"{prefix}a".encode()


@settings(derandomize=True, database=None, deadline=None)
@given(names)
def test_a_key_gives_its_name_back_and_is_never_one_of_our_records(name):
    keys = Keys("lock:", 0, clustered=False)
    key = keys.lock(name)
    assert key.startswith(b"lock:")
    assert keys.name(key) == name
    assert not key.startswith(keys.own(0, b""))


def test_an_ordinary_name_follows_the_prefix_as_it_is():
    assert Keys("lock:", 0, clustered=True).lock("stock:{42} ż") == "lock:stock:{42} ż".encode()


def test_ids_are_unique_single_words_that_name_their_host_and_process(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "web 1.example%d")
    ids = [client.new().decode() for client in (Ids("lock:"), Ids("lock:")) for _ in range(3)]
    assert len(set(ids)) == 6
    assert {origin(each) for each in ids} == {("web_1.example_d", os.getpid())}
