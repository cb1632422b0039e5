"""Django's `locks` inside transactions, on SQLite and on PostgreSQL."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.integrations.postgres import postgres, session
from tests.integrations.processes import APPS, finished, python
from tests.support.waiting import until


@pytest.fixture
def database():
    with postgres() as started:
        yield started


def run_checks(server, default, other):
    checks = [APPS / "django_transactions" / f"{name}.py" for name in ("leaving", "taking_again", "endings")]
    arguments = "-m pytest -q --noconftest -p no:cacheprovider -p redlatch -p timeout --timeout 30"
    support = "-p", "tests.integrations.apps.django_transactions.support"
    variables = {"DATABASES": json.dumps({"default": default, "other": other}), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with python(server, *arguments.split(), *support, *checks, cwd=APPS.parents[2], **variables) as process:
        assert " passed" in finished(process)


def test_on_sqlite(server, tmp_path):
    run_checks(server, *({"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / name)} for name in "ab"))


@pytest.mark.extended
def test_on_postgresql(server, database):
    with session(database) as db:
        db.execute("CREATE DATABASE other")
    run_checks(server, database, database | {"NAME": "other"})


@pytest.mark.extended
def test_concurrent_atomic_requests_sell_exactly_the_stock(server, locks, database, tmp_path):
    address = tmp_path / "s"
    command = f"-m gunicorn django_shop --workers 3 --threads 4 --no-control-socket --bind unix:{address}"
    with (
        session(database) as db,
        python(server, *command.split(), path=[APPS], cwd=tmp_path, output=None, DATABASE=json.dumps(database)),
        httpx.Client(transport=httpx.HTTPTransport(uds=str(address)), base_url="http://shop", timeout=60) as web,
        ThreadPoolExecutor(12) as buyers,
    ):
        db.execute("CREATE TABLE stock AS SELECT 50 AS units; CREATE TABLE orders (token BIGINT)")
        until(address.exists, 60)
        paths = ["/buy" if buyer % 5 else "/buy?declined" for buyer in range(120)]
        answers = Counter(buyers.map(lambda path: web.get(path, headers={"Connection": "close"}).status_code, paths))
        assert answers[201] == 50 and answers.keys() == {201, 403, 410}
        assert db.execute("SELECT COUNT(DISTINCT token), (SELECT units FROM stock) FROM orders").fetchone() == (50, 0)
        assert not locks.statuses()
