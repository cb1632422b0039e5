import pytest

from redlatch import LockUnavailable, testing
from tests.faults.losses import await_sync
from tests.faults.scene import Scene
from tests.support.waiting import until

PASSWORD, SENTINEL_PASSWORD = "data@/?#&", "watch@/?#&"


@pytest.fixture(scope="module")
def guarded():
    with testing.sentinel(password=PASSWORD, sentinel_password=SENTINEL_PASSWORD, down_after=30) as group:
        yield group


def manager(face, group):
    seeds = [(node.host, node.port) for node in group.sentinels]
    return face.redis.Sentinel(seeds, password=PASSWORD, sentinel_kwargs={"password": SENTINEL_PASSWORD})


def test_a_url_gives_the_sentinels_their_own_password(face, guarded):
    face.assert_hands_over(guarded.url)


def test_a_client_from_master_for_lends_both_passwords_and_its_database(face, guarded):
    client = manager(face, guarded).master_for(guarded.service, db=3)
    face.assert_hands_over(client)
    lease = face.do(face.connect(client).lock("a").acquire)
    assert guarded.primary().redis(db=3).exists("lock:a")
    face.do(lease.release)


def test_a_client_from_slave_for_is_refused(face, guarded):
    with pytest.raises(ValueError, match="master_for"):
        face.connect(manager(face, guarded).slave_for(guarded.service))


def test_one_listed_sentinel_leads_to_the_others(face, guarded):
    others = "".join(f",{node.address}" for node in guarded.sentinels[1:])
    face.assert_hands_over(guarded.url.replace(others, ""))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [("watch", "hunter2", "refused the login"), ("data", "hunter2", "refused the login"), ("/redlatch/", "/x/", "'x'")],
)
def test_a_wrong_password_or_service_fails_at_once_without_the_password(guarded, connect, right, wrong, message):
    with pytest.raises(LockUnavailable, match=message) as caught:
        connect(guarded.url.replace(right, wrong), ttl=600).lock("a").acquire()
    assert not any(secret in str(caught.value) for secret in ("hunter2", "watch", "data@", "data%"))


def test_a_waiter_is_served_after_the_sentinels_replace_a_crashed_primary_with_one_of_them_down(face):
    with testing.sentinel() as group:
        Scene(group).skip_grace()
        holder, rival = (face.connect(group.url, grace=1, ttl=60) for _ in range(2))
        lease = face.do(holder.lock("a").acquire, timeout=20)
        waiter = face.start(rival.lock("a").acquire, timeout=60)
        until(lambda: face.do(holder.status, "a").waiters)
        await_sync(group.servers[1], group.servers[0])
        group.sentinels[0].kill()
        group.servers[0].kill()
        assert waiter.result(60).token > lease.token
        assert not lease.valid
        assert group.servers[1].redis().exists("lock:a")


def test_a_lease_needs_a_majority_of_sentinels():
    with testing.sentinel(down_after=30) as group, Scene(group, ttl=3) as scene:
        scene.skip_grace()
        lease = scene.hold()["lock"]
        group.sentinels[0].freeze()
        lease.extend(3)
        assert scene.client().lock("b").acquire(blocking=False)
        group.sentinels[1].kill()
        until(lambda: not lease.valid)
        with pytest.raises(LockUnavailable, match="no majority of Sentinels"):
            scene.client().lock("c").acquire(blocking=False)
