"""Asking for, renewing and releasing names on one primary per slot."""

import itertools
from collections.abc import Sequence
from typing import Any

from .._runtime.clock import NEVER, now
from .._runtime.signal import gather
from .._transport.call import Failure, misuse
from ..errors import LockLost
from .pushes import Pushes
from .replication import Done, Replication
from .scripts import ASK, ASK_TOGETHER, RELEASE, RENEW, Script
from .shelves import DEAF, Runner, ScriptCall, Shelf
from .store import Context, Released, Request

BUSY, CLASH, GONE = range(3)
PROD, FORCED = 0, -1
BATCH = 500  # keeps a script to a few milliseconds
DEAF_POLL = 0.05
RELEASE_RETRY = 0.1


def clash(name: str, kind: bytes) -> Failure:
    return misuse(f"{name!r} is in use as a {kind.decode()}; one name cannot be two kinds of lock at once")


def countdown_gone(name: str) -> Failure:
    return misuse(f"the countdown {name!r} is gone: it expired, was released, or Redis lost it", LockLost)


class Leases:
    def __init__(self, runner: Runner, context: Context) -> None:
        self._runner = runner
        self._new_id = context.ids.new
        self._serials = itertools.count(1)
        self._pushes = Pushes(runner.topology, self._on_push)
        self._replicated = context.replicas > 0
        self._asked: Done = self._on_asked
        self._renewed: Done = self._on_renewed
        self._unreleased: dict[Request, float] = {}
        self._retry_at = 0.0
        if self._replicated:
            replication = Replication(context.replicas, context.patience)
            self._asked, self._renewed = replication.then(self._on_asked), replication.then(self._on_renewed)

    def _send(self, script: Script, requests: Sequence[Request], texts: list[bytes], done: Done) -> None:
        serial = next(self._serials)
        keys = [request.key for request in requests]
        call = ScriptCall(self._runner, script, requests[0].place, keys, (b"%d" % serial, *texts), done)
        call.requests, call.serial = requests, serial
        for request in requests:
            request.call = call
        self._runner.topology.send(call)

    def _batches(self, requests: Sequence[Request], size: int = BATCH) -> Sequence[Sequence[Request]]:
        if len(requests) == 1:
            return (requests,)
        shelves: dict[Shelf, list[Request]] = {}
        for request in requests:
            shelves.setdefault(request.place, []).append(request)
        return [group[at : at + size] for group in shelves.values() for at in range(0, len(group), size)]

    def _shelve(self, request: Request) -> None:
        shelf, request.key = self._runner.locate(request.name)
        request.id = request.id or self._new_id()
        request.place = shelf
        shelf.requests[request.id] = request

    def ask(self, requests: Sequence[Request], together: bool = False) -> None:
        for request in requests:
            if request.place is None:
                self._shelve(request)
        for batch in self._batches(requests, len(requests) if together else BATCH):
            listens = batch[0].place.listens
            texts = [
                b"%b %b %d %d %b %d %b"
                % (r.id, r.share.text, r.term, r.beat, listens, r.ticket, _under(r) if r.under else b"-")
                for r in batch
            ]
            self._send(ASK_TOGETHER if together else ASK, batch, texts, self._asked)

    def _on_asked(self, call: ScriptCall, reply: Any) -> None:
        if type(reply) is Failure:
            self._fail(call, reply)
            return
        shelf = call.shelf
        for position, request in enumerate(call.requests, 1):
            request.reached = True
            if request.call is not call:
                if call.detours and request.id not in shelf.requests:
                    # Its release may have overtaken it.
                    self.release([request], _ignore)
                continue
            answer = reply[position]
            if type(answer) is int:
                if request.ticket:
                    self._pushes.probe(shelf)
                request.call, request.era = None, reply[0]
                request.granted(answer, call.sent, call.vouched)
            elif answer[0] == BUSY:
                self._on_busy(request, call, *answer[1:])
            else:
                request.call = None
                request.failed(clash(request.name, answer[1]) if answer[0] == CLASH else countdown_gone(request.name))

    def _on_busy(self, request: Request, call: ScriptCall, retry_ms: int, ticket: int, recovering_ms: int) -> None:
        # The call stays on the request: a push will name it, and counts from when it was sent.
        retry = retry_ms / 1000
        request.ticket = ticket
        if not request.beat and not call.detours:
            # A refused try left nothing to release.
            del call.shelf.requests[request.id]
            request.place = request.call = None
        if request.beat and call.shelf.listens == DEAF:
            retry = min(retry, DEAF_POLL)
            self._pushes.subscribe(call.shelf)
        request.busy(retry, recovering_ms / 1000)

    def _on_push(self, shelf: Shelf, message: bytes) -> None:
        request_id, serial, news, era = message.split()
        request = shelf.requests.get(request_id)
        if request is None:
            return
        call, token = request.call, int(news)
        if token == FORCED:
            request.revoked("it was released by force")
        elif token == PROD or self._replicated:
            request.prodded()
        elif call is not None and call.serial == int(serial) and call.script is ASK:
            request.call, request.era, request.reached = None, era, True
            request.granted(token, call.sent, call.vouched)

    def renew(self, requests: Sequence[Request]) -> None:
        moment = now()
        for request in requests:
            if request.place is None:
                self._shelve(request)
        for batch in self._batches(requests):
            texts = [
                b"%b %b %d %d %b" % (r.id, r.share.text, r.term, r.token, r.era if moment < r.valid_until else b"-")
                for r in batch
            ]
            self._send(RENEW, batch, texts, self._renewed)

    def _on_renewed(self, call: ScriptCall, reply: Any) -> None:
        if type(reply) is Failure:
            self._fail(call, reply)
            return
        era, refused, sent, vouched = reply[0], set(reply[1:]), call.sent, call.vouched
        for position, request in enumerate(call.requests):
            if request.call is not call:
                if call.detours and request.id not in call.shelf.requests:
                    self.release([request], _ignore)
                continue
            request.call, request.reached = None, True
            if position in refused:
                request.revoked("Redis no longer has it")
            elif era == request.era:
                request.confirmed(sent, vouched)
            elif now() < request.valid_until:
                request.era = era
                request.confirmed(sent, vouched)
            else:
                request.revoked("Redis lost its state, and the lease lapsed before it was put back")

    def _fail(self, call: ScriptCall, failure: Failure) -> None:
        for request in call.requests:
            request.reached |= failure.reached or call.repeated
            if request.call is call:
                request.call = None
                request.failed(failure)

    def listen(self, request: Request) -> None:
        if request.place.link is None:
            self._pushes.subscribe(request.place)

    def release(self, requests: Sequence[Request], done: Released) -> None:
        batches = self._batches(requests)
        each = done if len(batches) == 1 else gather(len(batches), lambda results: done(worst(results)))

        def released(call: ScriptCall, reply: Any) -> None:
            for request in call.requests:
                request.call = None
            if type(reply) is Failure:
                self._retry_later(call.requests, reply)
                each(reply)
            else:
                if self._unreleased:
                    for request in call.requests:
                        self._unreleased.pop(request, None)
                # The first of two transmissions may have done it.
                each(reply == 0 or call.repeated)

        for batch in batches:
            registered = batch[0].place.requests
            for request in batch:
                registered.pop(request.id, None)
            self._send(RELEASE, batch, [_farewell(r) if r.keep_until else r.id for r in batch], released)

    def _retry_later(self, requests: Sequence[Request], failure: Failure) -> None:
        if not failure.lasting:
            for request in requests:
                if request.reached:
                    self._unreleased.setdefault(request, now() + request.term / 1000)

    def retry_releases(self) -> None:
        """Until they succeed, or Redis will have dropped the requests anyway."""
        moment = now()
        if not self._unreleased or moment < self._retry_at:
            return
        self._unreleased = {request: until for request, until in self._unreleased.items() if moment < until}
        if requests := list(self._unreleased):
            self._retry_at = NEVER
            self.release(requests, self._retried)

    def _retried(self, result: bool | Failure) -> None:
        self._retry_at = now() + RELEASE_RETRY

    @property
    def busy(self) -> bool:
        return bool(self._unreleased)

    def close(self) -> None:
        self._unreleased.clear()


def worst(results: list[bool | Failure]) -> bool | Failure:
    return False if False in results else next((each for each in results if each is not True), True)


def _under(request: Request) -> bytes:
    return request.under.id if isinstance(request.under, Request) else request.under or b"-"


def _farewell(request: Request) -> bytes:
    keep = round((request.keep_until - now()) * 1000)
    return b"%b %d" % (request.id, keep) if keep > 0 else request.id


def _ignore(result: object) -> None:
    pass
