"""The FastAPI example under uvicorn with several workers."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.integrations.processes import EXAMPLES, python
from tests.support.waiting import until

WORKERS = 2


@pytest.fixture
def post(server, tmp_path):
    log = tmp_path / "uvicorn.log"
    command = f"-m uvicorn fastapi_app:app --port 0 --workers {WORKERS} --timeout-worker-healthcheck 60"
    with log.open("w") as output, python(server, *command.split(), path=[EXAMPLES], output=output):
        until(lambda: log.read_text().count("Application startup complete") == WORKERS, 60)
        address = log.read_text().split("running on ")[1].split()[0]
        # A connection per request, so that they spread over the workers.
        with httpx.Client(base_url=address, trust_env=False, timeout=60, headers={"Connection": "close"}) as client:

            def post(shop, **query):
                return client.post(f"/shops/{shop}/invoices", params=query)

            until(lambda: _answers(client))
            yield post
    assert "Traceback" not in log.read_text()


def _answers(client):
    try:
        return client.get("/").status_code == 404
    except httpx.ConnectError:
        return False


def test_workers_exclude_each_other(post):
    invoices = []

    def every_worker_has_served():
        responses = list(pool.map(post, [1] * 8))
        assert {response.status_code for response in responses} <= {200, 409}
        invoices.extend(response.json() for response in responses if response.is_success)
        return len(invoices) >= 40 and len({invoice["worker"] for invoice in invoices}) == WORKERS

    with ThreadPoolExecutor(4) as pool:
        until(every_worker_has_served, 60)
    assert sorted(invoice["number"] for invoice in invoices) == list(range(1, len(invoices) + 1))


def test_busy_is_409_and_a_loss_or_an_outage_is_503(post, locks, server):
    with locks.lock("shop:1"):
        assert post(1).status_code == 409
        assert post(2).status_code == 200

    with ThreadPoolExecutor() as pool:
        slow = pool.submit(post, 1, work_seconds=45)
        # Again and again: a grant that is taken away before its caller runs is simply asked for anew.
        until(lambda: not locks.force_release("shop:1") and slow.done(), 30)
        assert slow.result().status_code == 503
    assert post(1).json()["number"] == 1

    server.kill()
    response = post(1)
    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
    server.start()
    until(lambda: post(1).status_code == 200, 30)
