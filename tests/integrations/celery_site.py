"""A broker, a real prefork worker, and a client of both."""

import uuid
from contextlib import ExitStack, contextmanager

import pytest
from celery import Celery

import redlatch
from redlatch import testing
from tests.integrations.processes import APPS, EXAMPLES, python
from tests.support.waiting import until

PATIENCE = 60


class Worker:
    def __init__(self, stack, server, grace):
        self._stack, self._server, self._grace = stack, server, grace
        self.app = stack.enter_context(Celery(set_as_current=False))
        self.redis = stack.enter_context(server.redis())
        self.locks = stack.enter_context(redlatch.connect(server.url, grace=grace))
        self.start()

    def start(self):
        command = "-m celery -A celery_worker worker --pool prefork -c 2 --without-mingle --without-gossip"
        name = "--hostname", f"{uuid.uuid4().hex}@localhost"
        launch = python(
            self._server, *command.split(), *name, path=[APPS, EXAMPLES], output=None, REDLATCH_GRACE=str(self._grace)
        )
        self.process = self._stack.enter_context(launch)

    def send(self, task, *args, **kwargs):
        return self.app.send_task(task, args, kwargs)

    def started(self, job):
        """The process that runs it."""
        return int(until(lambda: self.redis.lpop(f"started:{job}"), PATIENCE))

    def finish(self, job):
        self.redis.rpush(f"finish:{job}", 1)


def outcome(result):
    until(result.ready, PATIENCE)
    return result.result


@contextmanager
def running_worker(grace=0):
    pytest.importorskip("redis", minversion="6.1", reason="Celery's Redis broker refuses an older redis-py")
    with testing.server() as server, pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        # Celery lets these variables override any argument.
        patch.setenv("CELERY_BROKER_URL", server.url)
        patch.setenv("CELERY_RESULT_BACKEND", f"file://{server.directory}")
        for variable in ("CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"):
            patch.delenv(variable, raising=False)
        yield Worker(stack, server, grace)
