import re
import sqlite3
from contextlib import closing

from redlatch.demo import shop


def results(output):
    """Each round's sold, oversold and late writes refused."""
    rows = re.findall(r"^(no lock|SET NX PX|redlatch) +(\d+) +(\d+) +(\d+) ", output, re.MULTILINE)
    return {locking: tuple(map(int, counts)) for locking, *counts in rows}


def test_only_redlatch_sells_exactly_the_stock(cli):
    done = cli("demo")
    assert (done.returncode, done.stderr) == (0, "")
    table = results(done.stdout)
    assert table["no lock"][1] > 0
    assert table["SET NX PX"][1] > 0
    assert table["redlatch"][:2] == (100, 0)
    assert table["redlatch"][2] >= 1
    assert [done.stdout.count(fault) for fault in ("killed", "restarted Redis", "froze")] == [3, 3, 3]
    speeds = re.findall(r"^(SET NX PX|redlatch) +[1-9][\d,]* +[\d.]+ s$", done.stdout, re.MULTILINE)
    assert speeds == ["SET NX PX", "redlatch"]


def test_the_users_server_is_unharmed(cli, server, locks):
    with server.redis() as client, locks.lock("stock"):
        client.set("precious", "data")
        before, run_id = set(client.keys()), client.info()["run_id"]
        done = cli("demo", "--url", server.url)
        assert (done.returncode, results(done.stdout)["redlatch"][:2]) == (0, (100, 0))
        assert (client.get("precious"), client.info()["run_id"]) == (b"data", run_id)
        assert all(key.startswith(b"lock:~demo:~redlatch:") for key in set(client.keys()) ^ before)


def test_an_unreachable_url_fails_before_the_sale(cli, server):
    server.kill()
    done = cli("demo", "--url", server.url)
    assert (done.returncode, done.stdout) == (69, "")


def test_the_fence_refuses_an_old_holder_at_either_step():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(f"{shop.SCHEMA} INSERT INTO items (id, stock) VALUES (1, 5);")
        outcomes = []

        def overtaken(stock):
            outcomes.append(shop.buy_fenced(db, 1, 11, lambda stock: None))

        outcomes.append(shop.buy_fenced(db, 1, 10, overtaken))
        outcomes.append(shop.buy_fenced(db, 1, 10, overtaken))
        assert outcomes == ["sold", "late", "late"]
        assert db.execute("SELECT stock, (SELECT count(*) FROM orders) FROM items").fetchall() == [(4, 1)]
