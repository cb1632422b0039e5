"""Calls the Lua scripts directly, on a clock that the test moves. All of their encoding is here."""

import itertools
import time

from redlatch._stores.redis import scripts
from redlatch._stores.redis.keys import Ids, Keys

from .model import BUSY, CLASH, GONE, Release

PREFIX = "model:"
GRACE = 10_000

# Put before a script, it answers TIME from a key. The script itself is unchanged.
SET_CLOCK = b"""
local server = redis
local redis = setmetatable({call = function(command, ...)
  if command == 'TIME' then return server.call('MGET', 'seconds', 'microseconds') end
  return server.call(command, ...)
end}, {__index = server})
"""


class Driver:
    def __init__(self, client, locks):
        """`locks` is a redlatch client with PREFIX, whose first use of the emptied server starts an era."""
        self.client = client
        client.flushall()
        locks.lock("first").acquire().release()
        self._keys = Keys(PREFIX, 0, clustered=False)
        self._records = [self._keys.own(0, key) for key in (b"state", b"index", b"canary")]
        # Two clients, for a push to the caller comes in the reply and a push to another is published.
        clients = Ids(PREFIX), Ids(PREFIX)
        self._id_prefix, self._clients = clients[0].id_prefix, itertools.cycle(clients)
        self._pushes, self._pushed = client.pubsub(), []
        self._pushes.subscribe(*(self._records[0] + b":" + each.client for each in clients))
        self.seconds = int(time.time()) + 86_400
        self._microseconds = itertools.count(10, 10)

    def close(self):
        self._pushes.close()

    def new_id(self):
        return next(self._clients).new().decode()

    def _run(self, script, names, *arguments, serial=0):
        self.client.mset({"seconds": self.seconds, "microseconds": next(self._microseconds)})
        keys = [*self._records, *map(self._keys.lock, names)]
        return self.client.register_script(SET_CLOCK + script.source)(
            keys, [f"{serial} {self.seconds * 1000} 0 0 0 1", *arguments]
        )

    def pass_time(self, seconds, names):
        self.seconds += seconds
        for key in map(self._keys.lock, names):
            if (left := self.client.pttl(key)) > 0:
                self.client.pexpire(key, left - seconds * 1000)

    def apply(self, serial, steps, together=False):
        """An ask's answer is a token, (BUSY, ticket), (CLASH,) or (GONE,). A release's is 1 if it was gone."""
        script = scripts.ASK_TOGETHER if together else scripts.APPLY
        _, *reply = self._run(script, [step.name for step in steps], *map(_text, steps), serial=serial)
        self._pushed += reply[len(steps) :]
        return [_answer(answer) for answer in reply[: len(steps)]]

    def renew(self, serial, requests, tokens):
        """For each request, whether it is held."""
        texts = [f"{r.id} {r.mode} {r.weight} {r.limit} {r.ttl * 1000} {GRACE} r - {tokens[r.id]} -" for r in requests]
        _, *refused = self._run(scripts.RENEW, [r.name for r in requests], *texts, serial=serial)
        return [position not in refused for position in range(len(requests))]

    def force(self, name, token):
        found = self._run(scripts.FORCE, [name], self._id_prefix, "find", token or "*")
        self._run(scripts.FORCE, [name], self._id_prefix, "remove", *found)
        return len(found)

    def countdown(self, name, action, call_id, count, run, ttl, keep):
        """("ok", left, run), or (the refusal,)."""
        reply = self._run(
            scripts.COUNTDOWN, [name], call_id, action, count, f"{run}/99" if run else "-", ttl * 1000, keep * 1000
        )
        if reply[0] != b"ok":
            return (reply[0].decode(),)
        return "ok", reply[1], None if reply[2] == b"-" else reply[2].decode().partition("/")[0]

    def inspect(self, name):
        """The holders as {id: (token, seconds left)}, the waiters' ids in order, and what a countdown has left."""
        reply = self._run(scripts.INSPECT, [name], self._id_prefix, "name")
        rows = [reply[at : at + 9] for at in range(4, len(reply), 9)]
        holders = {row[0].decode(): (row[4], round(row[6] / 1000)) for row in rows if row[4]}
        return holders, [row[0].decode() for row in rows if not row[4]], None if reply[3] < 0 else reply[3]

    def pushed_grants(self):
        """What was pushed since the last call, as {id: (token, the serial of the ask that it answers)}."""
        self._pushes.ping()
        while (message := self._pushes.get_message(timeout=10))["type"] != "pong":
            if message["type"] == "message":
                self._pushed.append(message["data"])
        pushes, self._pushed = [push.decode().split() for push in self._pushed], []
        return {request_id: (int(news), int(serial)) for request_id, serial, news, _ in pushes if int(news) > 0}

    def lock_key(self, name):
        """The value, and the seconds that it has left."""
        key = self._keys.lock(name)
        value = self.client.get(key)
        return value and (value.decode(), self.client.pttl(key) / 1000)


def _text(step):
    if isinstance(step, Release):
        return f"{step.id} {step.keep * 1000}" if step.keep else step.id
    share, times = f"{step.mode} {step.weight} {step.limit}", f"{step.ttl * 1000} {GRACE} r - {step.waits * 1000}"
    return f"{step.id} {share} {times} b {step.ticket} {step.under or '-'}"


def _answer(answer):
    if isinstance(answer, int):
        return answer
    verdict = (BUSY, CLASH, GONE)[answer[0]]
    return (BUSY, answer[2]) if verdict == BUSY else (verdict,)
