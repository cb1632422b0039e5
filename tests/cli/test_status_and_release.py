import json
import os
import threading

import pytest

from redlatch import testing
from tests.support.waiting import until


def test_the_table_has_every_kind_with_the_most_contended_first(cli, connect, server, locks):
    waiter = threading.Thread(target=lambda: connect(server.url).lock("wanted").acquire())
    with locks.lock("wanted") as lease, locks.rwlock("files").read, locks.semaphore("pool", 5, permits=2):
        locks.countdown("batch", 3).count_down()
        waiter.start()
        until(lambda: locks.status("wanted").waiters)
        rows = [line.split() for line in cli("status").stdout.splitlines()]
    waiter.join()
    assert rows[1][:2] == ["wanted", "lock"]
    assert rows[1][2].endswith(f":{os.getpid()}")
    assert rows[1][4] == str(lease.token)
    assert rows[2][-1] == "waiting"
    assert rows[3] == ["batch", "countdown", "2", "of", "3", "to", "go"]
    assert [(row[0], row[1], row[3]) for row in rows[4:]] == [
        ("files", "rwlock", "(read)"),
        ("pool", "semaphore", "(x2)"),
    ]


def test_names_stay_text(cli, locks):
    name = "\x1b[2J[red]:smile:\n\u202eé\udcff"
    with locks.lock(name):
        assert r"\x1b[2J[red]:smile:\n\u202eé\udcff" in cli("status").stdout
        assert [each["name"] for each in json.loads(cli("status", "--json").stdout)] == [name]


def test_a_long_listing_is_cut_and_says_so(cli, locks):
    with locks.multi([f"item:{n}" for n in range(30)]), locks.lock("other"):
        lines = cli("status", "item:*", "--top", "4").stdout.splitlines()
    assert len(lines) == 6
    assert lines[-1].startswith("and 26 more")


def test_looking_writes_nothing(cli, server):
    assert cli("status").stdout == "No locks are in use.\n"
    with server.redis() as client:
        assert client.keys() == []


@pytest.mark.parametrize("deploy", [testing.sentinel, lambda: testing.cluster(replicas=0), testing.redlock])
def test_every_topology(cli, connect, deploy):
    with deploy() as deployment, connect(deployment.target) as locks:
        urls = [word for url in deployment.url.split() for word in ("--url", url)]
        lease = locks.lock("job").acquire()
        [status] = json.loads(cli("status", "--json", *urls).stdout)
        assert (status["name"], [holder["token"] for holder in status["holders"]]) == ("job", [lease.token])
        assert cli("release", "job", "--yes", *urls).returncode == 0
        until(lambda: not lease.valid)


def test_release_shows_the_holder_and_asks(cli, locks):
    told = threading.Event()
    lease = locks.lock("job", ttl=600, on_lost=lambda _: told.set()).acquire()
    for refusal in ("n\n", ""):
        done = cli("release", "job", input=refusal)
        assert (done.returncode, lease.valid) == (1, True)
        assert str(lease.token) in done.stdout
    assert cli("release", "job", input="y\n").returncode == 0
    assert told.wait(30)


def test_release_spares_a_holder_that_came_while_it_asked(start, locks):
    with locks.lock("job"):
        asking = start("release", "job")
        asking.stdout.readline()
    with locks.lock("job"):
        assert "nothing was released" in asking.communicate("y\n")[1]
        assert asking.returncode == 1


def test_release_by_token(cli, locks):
    first, second = (locks.semaphore("pool", 2).acquire() for _ in range(2))
    assert cli("release", "pool", "--yes", "--token", "7").returncode == 1
    assert cli("release", "pool", "--yes", "--token", str(first.token)).returncode == 0
    assert [holder.token for holder in locks.status("pool").holders] == [second.token]


def test_another_librarys_lock_is_shown_and_released_by_name(cli, server):
    with server.redis() as client:
        client.set("lock:old", "stuck for ever")
        assert "another library" in cli("status", "old").stdout
        assert cli("release", "old", "--yes").returncode == 0
        assert not client.exists("lock:old")
    done = cli("release", "old", "--yes")
    assert done.returncode == 1
    assert "nobody holds 'old'" in done.stderr


@pytest.mark.parametrize(
    "words", [("run", "job", "true"), ("status",), ("release", "job"), ("doctor",), ("demo", "--url", "memory://")]
)
def test_no_command_takes_the_memory_store(cli, monkeypatch, words):
    monkeypatch.setenv("REDLATCH_URL", "memory://")
    result = cli(*words)
    assert result.returncode == 2
    assert "only inside one process" in result.stderr
