"""Worker processes of a release and of this checkout, on one deployment."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).parents[2]
WORKER = Path(__file__).with_name("worker.py")
PATIENCE = 30


class Refused(Exception):
    """What a call raised in the worker."""


class Remote:
    """Has the methods of worker.Worker."""

    def __init__(self, source, face, url, grace):
        self.process = subprocess.Popen(
            [sys.executable, WORKER, face, url, str(grace)],
            env=os.environ | {"PYTHONPATH": str(source)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._calls, self._numbers = {}, itertools.count()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            number, result, error = json.loads(line)
            call = self._calls.pop(number)
            if error:
                call.set_exception(Refused(error))
            else:
                call.set_result(result)

    def begin(self, method, *arguments, **options):
        number = next(self._numbers)
        call = self._calls[number] = Future()
        print(json.dumps([number, method, arguments, options]), file=self.process.stdin, flush=True)
        return call

    def __getattr__(self, method):
        return lambda *arguments, **options: self.begin(method, *arguments, **options).result(PATIENCE)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def exit(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0

    def kill(self):
        with self.process:
            self.process.kill()
            self._reader.join()


class Fleet(ExitStack):
    """A version is "old" or "new"."""

    def __init__(self, old_source, deployment, grace):
        super().__init__()
        self._sources = {"old": old_source, "new": ROOT / "src"}
        self.deployment, self.grace = deployment, grace

    def start(self, *versions, faces=("blocking", "asyncio"), grace=None):
        """One worker for each version that is named, on one face after another."""
        workers = []
        for version, face in zip(versions, itertools.cycle(faces)):
            source = self._sources[version]
            workers.append(Remote(source, face, self.deployment.url, self.grace if grace is None else grace))
            self.callback(workers[-1].kill)
        for version, worker in zip(versions, workers, strict=True):
            assert Path(worker.source()).is_relative_to(self._sources[version])
        return workers
