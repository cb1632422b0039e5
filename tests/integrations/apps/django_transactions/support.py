"""A pytest plugin for the checks beside it. They get a process of their own, since Django's settings are global."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import django
import pytest
from django.conf import settings
from django.db import connections

import redlatch
from redlatch.contrib.django import locks

settings.configure(DATABASES=json.loads(os.environ["DATABASES"]))
django.setup()

rival = redlatch.connect()

KINDS = {
    "lock": lambda **options: locks.lock("a", **options),
    "rlock": lambda **options: locks.rlock("a", **options),
    "read": lambda **options: locks.rwlock("a", **options).read,
    "write": lambda **options: locks.rwlock("a", **options).write,
    "semaphore": lambda **options: locks.semaphore("a", 1, **options),
    "multi": lambda **options: locks.multi(iter("ba"), **options),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def sql(statement, using="default"):
    with connections[using].cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def write(using="default"):
    sql("INSERT INTO sales (id) VALUES (1)", using)


def committed(using="default"):
    """As another connection sees it."""

    def count():
        try:
            return sql("SELECT COUNT(*) FROM sales", using) == [(1,)]
        finally:
            connections.close_all()

    return elsewhere(count)


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def held(name="a"):
    return rival.status(name).locked


def touch(lock):
    with lock as lease:
        return lease


@pytest.fixture(autouse=True)
def fresh(redlatch_server):
    for alias in connections:
        sql("DROP TABLE IF EXISTS sales", alias)
        sql("CREATE TABLE sales (id INT PRIMARY KEY, parent INT REFERENCES sales DEFERRABLE INITIALLY DEFERRED)", alias)
    yield
    connections.close_all()
