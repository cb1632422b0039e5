import pytest

from redlatch import LockUnavailable, testing


@pytest.fixture(params=["user default on nopass ~* &* +@all -info", 'rename-command INFO ""'])
def blind(request):
    with testing.server(request.param) as node:
        yield node


def test_it_is_refused_at_first_use(blind, connect):
    with pytest.raises(LockUnavailable, match=r"\+info.*grace=0"):
        connect(blind.url, grace=2).lock("a").acquire()
    assert blind.redis().dbsize() == 0


def test_accepting_the_risk_is_each_clients_own_choice(blind, connect):
    first, second = (connect(blind.url, grace=0).lock("a") for _ in range(2))
    assert first.acquire(blocking=False)
    assert second.acquire(blocking=False) is None
    with pytest.raises(LockUnavailable, match=r"\+info"):
        connect(blind.url, grace=2).lock("b").acquire()


def test_tokens_still_rise_after_a_restart_from_a_stale_snapshot(blind, connect):
    lock = connect(blind.url, grace=0).lock("a")
    lock.acquire().release()
    blind.redis().save()
    for _ in range(3):
        with lock as before:
            pass
    blind.restart()
    assert lock.acquire().token > before.token
