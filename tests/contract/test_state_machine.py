"""Holds the real scripts against the model, through resent and overtaken requests and through expiry."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from .model import BUSY, EXCLUSIVE, GATE, GRANTED, PERMIT, READ, Name, Release, Request
from .scripts_driver import PREFIX, Driver
from .stage import leftovers

NAMES = ("a", "aH")
# Time passes in tens of seconds, so nothing is ever seen at the very moment of its expiry.
ttls = st.sampled_from([35, 15, 5])
names = st.sampled_from([*NAMES, NAMES[0], NAMES[0]])
# How far back in a list to reach: Hypothesis favours small numbers, and so recent things.
ages = st.integers(0, 7)
asks = st.tuples(names, ages, ttls, st.sampled_from([False, False, True]), st.booleans())
releases = st.tuples(ages, st.sampled_from([0, 0, 15]), st.booleans())

SHARES = {
    "exclusive": [(EXCLUSIVE, 1, 1)],
    "rwlock": [(READ, 1, 1), (EXCLUSIVE, 1, 1)],
    "semaphore": [(PERMIT, 1, 3), (PERMIT, 2, 3), (PERMIT, 3, 3), (PERMIT, 1, 2), (PERMIT, 2, 4)],
    "countdown": [(GATE, 0, 2)],
}
SHARES["mixed"] = [*SHARES["rwlock"], *SHARES["semaphore"][:2], *SHARES["countdown"]]


def recent(items, age):
    return items[-1 - age % len(items)]


class Scripts(RuleBasedStateMachine):
    def __init__(self, client, locks, shares):
        super().__init__()
        self.shares = shares
        self.driver = Driver(client, locks)
        self.model = {name: Name(self.driver.seconds) for name in NAMES}
        self.serials = itertools.count(1)
        self.requests = []
        self.sent = []
        self.tickets = {}
        self.tokens = {}
        self.replied = {}
        self.last_token = dict.fromkeys(NAMES, 0)
        self.runs = {name: [None] for name in NAMES}

    def send(self, call, *arguments):
        serial = next(self.serials)
        self.sent.append(lambda: call(serial, *arguments))
        self.sent[-1]()

    def new_request(self, name, *share, **fields):
        self.requests.append(Request(self.driver.new_id(), name, *share, **fields))
        return self.requests[-1]

    def has_lapsed(self, request):
        """Redis drops a lapsed waiter when it gets to it, so it may or may not still know this one."""
        return request.id in self.model[request.name].lapsed_waiters

    def compare(self, request, answer, verdict):
        assert (GRANTED if isinstance(answer, int) else answer[0]) == verdict
        if verdict == GRANTED:
            self.replied[request.id] = answer
        elif queued := self.model[request.name].queue.get(request.id):
            assert answer == (BUSY, queued.ticket)
            self.tickets[request.id] = queued.ticket

    def _apply(self, serial, *steps):
        if any(isinstance(step, Request) and self.has_lapsed(step) for step in steps):
            return
        for step, answer in zip(steps, self.driver.apply(serial, steps), strict=True):
            name = self.model[step.name]
            if isinstance(step, Request):
                ticket = answer[-1] if isinstance(answer, tuple) and answer[0] == BUSY else 0
                self.compare(step, answer, name.ask(step, serial, ticket))
                continue
            # Nobody has yet used a grant that this very call made, so either answer is safe for it.
            unsettled = self.has_lapsed(step) or step.id in dict(name.grants)
            assert name.release(step.id, serial, step.keep) == (not answer) or unsettled

    def _ask_together(self, serial, requests):
        answers = self.driver.apply(serial, requests, together=True)
        verdict = GRANTED
        for request in requests:
            name = self.model[request.name]
            if verdict == GRANTED and request.id not in name.holders:
                name.advance()
                verdict = name.verdict(request)
        for request, answer in zip(requests, answers, strict=True):
            name = self.model[request.name]
            self.compare(request, answer, name.ask(request, serial, 0) if verdict == GRANTED else verdict)

    def _renew(self, serial, requests):
        expected = [self.model[request.name].renew(request, serial) for request in requests]
        assert self.driver.renew(serial, requests, self.tokens) == expected

    def _count(self, serial, name, *arguments):
        reply = self.driver.countdown(name, *arguments)
        assert reply == self.model[name].count(*arguments, new_run=reply[-1])
        if reply[0] == "ok" and reply[-1] not in self.runs[name]:
            self.runs[name].append(reply[-1])

    def new_ask(self, name, pick, ttl, tries, own):
        share = self.shares[pick % len(self.shares)]
        under = {READ: self.model[name].writer if own else None, GATE: self.runs[name][-1]}.get(share[0])
        return self.new_request(name, *share, ttl=ttl, waits=not tries, under=under)

    def new_release(self, age, keep, a_holder):
        holding = [request for request in self.requests if request.id in self.model[request.name].holders]
        request = recent(holding if a_holder and holding else self.requests, age)
        return Release(request.id, request.name, keep)

    @rule(some=st.lists(asks, min_size=1, max_size=3))
    def ask(self, some):
        self.send(self._apply, *(self.new_ask(*each) for each in some))

    @precondition(lambda self: self.requests)
    @rule(one=releases)
    def release(self, one):
        self.send(self._apply, self.new_release(*one))

    @precondition(lambda self: self.requests)
    @rule(leaving=st.lists(releases, min_size=1, max_size=2), coming=st.lists(asks, max_size=2), backward=st.booleans())
    def ask_and_release_in_one_call(self, leaving, coming, backward):
        steps = [*{step.id: step for step in (self.new_release(*each) for each in leaving)}.values()]
        steps += [self.new_ask(*each) for each in coming]
        self.send(self._apply, *(reversed(steps) if backward else steps))

    @precondition(lambda self: (EXCLUSIVE, 1, 1) in self.shares)
    @rule(order=st.permutations(NAMES), ttl=ttls)
    def ask_together(self, order, ttl):
        self.send(self._ask_together, [self.new_request(name, ttl=ttl) for name in order])

    @precondition(lambda self: self.tickets)
    @rule(age=ages, ttl=ttls, overtakes=st.booleans())
    def heartbeat(self, age, ttl, overtakes):
        request = recent([request for request in self.requests if request.id in self.tickets], age)
        if self.has_lapsed(request):
            # Once the queue has moved, the ticket gives it its old place whether or not it was dropped.
            self._apply(0, Release(self.driver.new_id(), request.name))
            self.agrees_with_the_model()
            self.model[request.name].lapsed_waiters.remove(request.id)
        older = next(self.serials)
        self.send(self._apply, replace(request, ticket=self.tickets[request.id], ttl=ttl))
        if overtakes:
            self.agrees_with_the_model()
            self._apply(older, request)

    @precondition(lambda self: self.tokens)
    @rule(some=st.lists(ages, min_size=1, max_size=3), ttl=ttls)
    def renew(self, some, ttl):
        granted = [request for request in self.requests if request.id in self.tokens]
        batch = dict.fromkeys(replace(recent(granted, age), ttl=ttl) for age in some)
        self.send(self._renew, list(batch))

    @rule(name=names, age=st.none() | ages)
    def force(self, name, age):
        model = self.model[name]
        if age is None or not self.tokens:
            assert self.driver.force(name, None) == model.force(model.holders, countdown_too=True)
        else:
            victim, token = recent(list(self.tokens.items()), age)
            assert self.driver.force(name, token) == model.force([victim], countdown_too=False)

    @precondition(lambda self: (GATE, 0, 2) in self.shares)
    @rule(
        name=names,
        action=st.sampled_from(["count", "count", "join", "peek"]),
        total=st.sampled_from([2, 2, 2, 2, 3, 0]),
        run=st.sampled_from([0, -1]),
        ttl=ttls,
        keep=ttls,
    )
    def countdown(self, name, action, total, run, ttl, keep):
        self.send(self._count, name, action, self.driver.new_id(), total, self.runs[name][run], ttl, keep)

    @precondition(lambda self: self.sent)
    @rule(age=st.just(0) | ages)
    def resend(self, age):
        recent(self.sent, age)()

    @rule(seconds=st.sampled_from([10, 10, 20]))
    def pass_time(self, seconds):
        self.driver.pass_time(seconds, NAMES)
        for name in self.model.values():
            name.pass_time(seconds)

    @invariant()
    def agrees_with_the_model(self):
        pushed = self.driver.pushed_grants()
        handed_over = {key: serial for model in self.model.values() for key, serial in model.grants if serial}
        assert {key: serial for key, (_, serial) in pushed.items()} == handed_over
        told = self.replied | {key: token for key, (token, _) in pushed.items()}
        for name, model in self.model.items():
            for key, _ in model.grants:
                assert told[key] > self.last_token[name]
                self.tokens[key] = self.last_token[name] = told[key]
            model.grants.clear()

            left = {key: entry.deadline - model.now for key, entry in model.holders.items()}
            holders = {key: (self.tokens[key], seconds) for key, seconds in left.items()}
            assert self.driver.inspect(name) == (holders, model.waiters, model.countdown and model.countdown.left)
            self.check_the_lock_key(name, model, left)
        assert all(self.tokens[key] == token for key, token in self.replied.items()), "a repeat keeps its token"
        self.replied.clear()

    def check_the_lock_key(self, name, model, left):
        key = self.driver.lock_key(name)
        assert bool(key) == bool(left)
        if key:
            assert key[1] == pytest.approx(max(left.values()), abs=4)
            assert model.writer in (None, key[0])

    @precondition(lambda self: len(self.requests) > 12)
    @rule()
    def release_everything(self):
        for request in self.requests:
            self._apply(next(self.serials), Release(request.id, request.name))
            self.agrees_with_the_model()
        for name in NAMES:
            self.force(name, None)
        self.requests, self.sent, self.tokens, self.tickets = [], [], {}, {}
        assert leftovers(self.driver.client, PREFIX) == []

    def teardown(self):
        self.driver.close()


@pytest.mark.parametrize("kinds", SHARES)
def test_the_scripts_agree_with_the_model(server, connect, kinds):
    locks = connect(server.url, prefix=PREFIX)
    quick = settings(
        max_examples=40, stateful_step_count=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    with server.redis(protocol=2) as client:
        run_state_machine_as_test(seed(1)(lambda: Scripts(client, locks, SHARES[kinds])), settings=quick)
