"""A worker on whichever redlatch its PYTHONPATH leads to. It uses only what the oldest release made public.

Each line of input is a call, which gets a thread of its own and one line of output. Times are `time.monotonic()`,
which all processes of a machine share.
"""

import asyncio
import inspect
import itertools
import json
import os
import struct
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import redlatch

PERMITS = 2
CROWD = 18
TURN = struct.Struct("3q")
FOREVER = 3600


class Worker:
    def __init__(self, face, url, grace):
        self.locks = (redlatch.asyncio if face == "asyncio" else redlatch).connect(url, grace=float(grace))
        self.face = face
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.leases, self.valid_until = {}, {}
        self.history, self.stopping = {}, False
        self.stalling = None

    def done(self, result):
        return asyncio.run_coroutine_threadsafe(result, self.loop).result() if inspect.iscoroutine(result) else result

    def make(self, kind, name, **options):
        if kind in ("read", "write"):
            return getattr(self.locks.rwlock(name, **options), kind)
        if kind == "semaphore":
            return self.locks.semaphore(name, PERMITS, **options)
        if kind == "multi":
            return self.locks.multi([name, f"{name}:too"], **options)
        return getattr(self.locks, kind)(name, **options)

    def source(self):
        return redlatch.__file__

    def acquire(self, name, kind="lock", keep=True, **options):
        """None if it is busy."""
        asked = time.monotonic()
        lease = self.done(self.make(kind, name, **options).acquire())
        if lease is None:
            return None
        grant = {"token": lease.token, "asked": asked, "got": time.monotonic()}
        self.leases[name] = lease
        if not keep:
            self.done(lease.release())
        return grant

    def watch(self, name):
        """Renew the lease, and from now on note for how long it says that no rival can enter."""
        lease = self.leases[name]

        def look():
            now = time.monotonic()
            if remaining := lease.remaining:
                self.valid_until[name] = max(self.valid_until.get(name, 0), now + remaining)

        def keep_looking():
            while self.leases.get(name) is lease:
                look()
                time.sleep(0.02)

        self.done(lease.extend(30))
        look()
        threading.Thread(target=keep_looking, daemon=True).start()

    def release(self, name):
        """Whether the lease was unbroken, and until when it was valid if it was watched."""
        now, unbroken = time.monotonic(), True
        try:
            self.done(self.leases.pop(name).release())
        except redlatch.LockLost:
            unbroken = False
        return {"unbroken": unbroken, "valid_until": min(now, self.valid_until.get(name, now))}

    def status(self, name):
        status = self.done(self.locks.status(name))
        return {"tokens": sorted(holder.token for holder in status.holders), "waiters": len(status.waiters)}

    def force_release(self, name, token):
        return self.done(self.locks.force_release(name, token=token))

    def countdown(self, name, count, method, *arguments, **options):
        return self.done(getattr(self.locks.countdown(name, count, **options), method)(*arguments))

    def once(self, key, result):
        async def compute():
            return result

        return self.done(self.locks.once(key, compute if self.face == "asyncio" else lambda: result, keep=60))

    def contend(self, roles, folder):
        """Until told to stop. An exclusive holder adds one to a file's number, with no other protection."""

        def play(role):
            kind, name = role
            lock, counter = self.make(kind, name), Path(folder, name)
            turns = self.history[f"{kind} {name}"] = []
            while not self.stopping:
                asked = time.monotonic()
                lease = self.done(lock.acquire())
                got, seen = time.monotonic(), int(counter.read_text())
                time.sleep(0.001)
                if kind not in ("read", "semaphore"):
                    counter.write_text(str(seen + 1))
                turn = {"kind": kind, "name": name, "token": lease.token, "seen": seen, "asked": asked, "got": got}
                turns.append(turn | {"left": time.monotonic()})
                self.done(lease.release())

        with ThreadPoolExecutor(len(roles)) as players:
            list(players.map(play, roles))
        return [turn for turns in self.history.values() for turn in turns]

    def crowd(self, name, ledger, **options):
        """Many threads or tasks take turns until told to stop, and their number of turns is the result.

        A holder counts the turns in the ledger, lets others run, and adds its own in one write that no kill can cut.
        """
        file, last = os.open(ledger, os.O_WRONLY | os.O_APPEND), None

        def count():
            return os.fstat(file).st_size // TURN.size

        def write(seen, lease):
            """How long to stay inside."""
            nonlocal last
            os.write(file, TURN.pack(seen, lease.token, os.getpid()))
            follows_one_of_ours, last = last == seen - 1, seen
            if self.stalling and follows_one_of_ours:
                self.stalling.set_result(seen + 1)
                return FOREVER
            return 0

        def in_thread(lock):
            turns = 0
            while not self.stopping:
                with lock as lease:
                    seen = count()
                    time.sleep(0.0001)
                    time.sleep(write(seen, lease))
                turns += 1
            return turns

        async def in_task(lock):
            turns = 0
            while not self.stopping:
                async with lock as lease:
                    seen = count()
                    await asyncio.sleep(0)
                    await asyncio.sleep(write(seen, lease))
                turns += 1
            return turns

        async def in_tasks():
            return await asyncio.gather(*map(in_task, locks))

        kinds = itertools.islice(itertools.cycle(["lock", "rlock", "write"]), CROWD)
        locks = [self.make(kind, name, **options) for kind in kinds]
        if self.face == "asyncio":
            return sum(self.done(in_tasks()))
        with ThreadPoolExecutor(CROWD) as threads:
            return sum(threads.map(in_thread, locks))

    def stall(self):
        """The next of the crowd to get the lock from another of it stays inside. Gives the ledger's count then."""
        self.stalling = Future()
        return self.stalling.result()

    def turns(self):
        return {role: len(turns) for role, turns in list(self.history.items())}

    def stop(self):
        self.stopping = True


def serve(worker):
    printing = threading.Lock()

    def answer(number, method, arguments, options):
        try:
            reply = number, getattr(worker, method)(*arguments, **options), None
        except Exception as error:
            reply = number, None, f"{type(error).__name__}: {error}"
        with printing:
            print(json.dumps(reply), flush=True)

    for line in sys.stdin:
        threading.Thread(target=answer, args=json.loads(line)).start()


if __name__ == "__main__":
    serve(Worker(*sys.argv[1:]))
