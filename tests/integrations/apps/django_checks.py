"""Run inside the example project by test_django.py, because Django's settings are global to a process."""

import asyncio
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import django
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.test import AsyncClient, Client, override_settings
from redis import Redis

import redlatch
from redlatch.contrib.django import alocks, locks


def views():
    """Sync and async views wait for one and the same lock."""
    with redlatch.connect(prefix="shop:lock:") as rival, ThreadPoolExecutor() as pool:
        with rival.lock("cart:1") as lease:
            responses = [
                pool.submit(Client().post, "/carts/1/checkout"),
                pool.submit(asyncio.run, AsyncClient().post("/carts/1/reprice")),
            ]
            while len(rival.status("cart:1").waiters) < 2:
                assert not any(response.done() for response in responses)
        assert all(response.result().json()["token"] > lease.token for response in responses)
    # Under WSGI, each async view gets an event loop of its own.
    assert [Client().post("/carts/1/reprice").status_code for _ in range(3)] == [200] * 3


def settings():
    url = os.environ["REDLATCH_URL"].replace("/0", "/3")
    with override_settings(REDLATCH={"URL": url, "PREFIX": "other:", "TTL": 500}), locks.lock("a"):
        assert 30 < Redis.from_url(url).ttl("other:a") <= 500
        assert asyncio.run(alocks.lock("a").locked())
    assert "shop:lock:" in str(locks)
    for bad, message in [
        ("redis://:hunter2@localhost", "must be a dict"),
        ({"LOCATION": url}, "'LOCATION'; its keys are URL"),
        ({"TTL": "30"}, "REDLATCH: ttl must be seconds"),
        ({"URL": "http://:hunter2@localhost"}, "REDLATCH: a Redis URL starts with"),
    ]:
        with override_settings(REDLATCH=bad), pytest.raises(ImproperlyConfigured, match=message) as raised:
            locks.lock("a")
        assert "hunter2" not in str(raised.value)


def command():
    def locked(*arguments):
        output = io.StringIO()
        call_command("locked", *arguments, stdout=output)
        return output.getvalue()

    assert "no issues" in locked("check", "--tag", "models")
    with redlatch.connect(prefix="shop:lock:") as rival, rival.lock("manage:check"):
        assert locked("--skip", "check").startswith("Skipped check")
        assert "no issues" in locked("--name", "{other}", "--min-hold", "60", "check")
        assert locked("--name", "{other}", "--skip", "check").startswith("Skipped check")
        for arguments, status, message in [
            ("--wait 0 check", 75, "someone else"),
            ("--wait -5 check", 2, "wait must be"),
            ("no_such_command", 1, "Unknown command"),
        ]:
            with pytest.raises(CommandError, match=message) as raised:
                locked(*arguments.split())
            assert raised.value.returncode == status
    assert not locks.status("manage:no_such_command").locked


django.setup()
with override_settings(ALLOWED_HOSTS=["testserver"]):
    globals()[sys.argv[1]]()
