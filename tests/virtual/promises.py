"""The promises of docs/safety.md, as checks on what callers see."""

from collections import defaultdict

from redlatch import LockError, LockUnavailable
from redlatch._core.hold import TAKEN
from redlatch._runtime.clock import NEVER
from redlatch._runtime.signal import LOOK_AGAIN

TTL = 0.6  # unless a lock names its own
EXACT = 1e-9
SWEPT_WITHIN = 0.25  # what an interrupt or a cut left undone
LOSS_NOTICE = 0.13  # a holder is told this long before its time is up, at most
OVERRUN = 0.5


class Attempt:
    """One call of `acquire`, and the lease that came of it."""

    def __init__(self, caller, hold):
        self.caller, self.client, self.hold = caller, caller.client, hold
        self.names, self.spec, self.share = hold.names, hold.spec, hold.spec.ask.share
        self.asked = caller.world.now
        self.connected = caller.engine.prepared
        self.tokens = {}
        self.granted = self.kept_until = 0.0
        self.earliest_end = self.latest_end = NEVER
        self.overtaken_by = None  # a rival that entered before this was released

    def __repr__(self):
        return f"{self.caller}'s {self.spec.kind} {self.tokens or list(self.names)}"

    def excludes(self, other):
        if self.share.mode == other.share.mode == "permit":
            return self.share.weight + other.share.weight > max(self.share.limit, other.share.limit)
        modes = {self.share.mode, other.share.mode}
        shares_with_itself = self.caller is other.caller and ("read" in modes or self.tokens == other.tokens)
        return "exclusive" in modes and not shares_with_itself


class Referee:
    def __init__(self, scene):
        self.scene, self.world, self.table = scene, scene.world, scene.table
        self.attempts = {}  # by hold
        self._waiting, self._inside = [], []
        self._entered = defaultdict(list)
        self._forces = defaultdict(list)
        self._used_at = defaultdict(float)
        self._longest_ttl, self._kept_until = TTL, 0.0
        self._trip = 2 * scene.delay + 2 * scene.lag + 0.001

    def _forced(self, attempt):
        return not self.table.forced.isdisjoint(attempt.tokens.values())

    def _untroubled(self, client, since):
        return client.process.alive and client.troubled_until + SWEPT_WITHIN < since

    def holding(self, name):
        return [each for each in self._inside if name in each.tokens and each.hold.remaining and not self._forced(each)]

    def check(self):
        """After every step. Time alone can only end a lease, so nothing can go wrong between two steps."""
        for attempt in self._inside:
            if not (remaining := attempt.hold.remaining):
                lapsed = attempt.hold.phase is TAKEN and not attempt.hold.lost
                assert not (lapsed and self._untroubled(attempt.client, attempt.asked)), f"{attempt} is not renewed"
            else:
                until = self.world.now + remaining - EXACT
                assert until <= attempt.latest_end, f"max_hold: {attempt} is valid for too long"
                for name, token in attempt.tokens.items():
                    assert token in self.table.forced or self._recorded_until(name, token) >= until, (
                        f"no silent loss: {attempt} is valid for longer than the store keeps rivals out"
                    )

    def _recorded_until(self, name, token):
        for entry in self.table.rows[name].holders if name in self.table.rows else ():
            if entry.token <= token < entry.token + entry.tokens:
                return entry.deadline
        return 0.0

    def asks(self, attempt):
        attempt.caller.note("asks for", attempt.spec.kind, *attempt.names, Terms(attempt.spec))
        self.attempts[attempt.hold] = attempt
        self._waiting.append(attempt)
        self._longest_ttl = max(self._longest_ttl, attempt.spec.ask.ttl)

    def _stops_waiting(self, attempt):
        self._waiting.remove(attempt)
        if attempt.spec.wait and attempt.connected and attempt.caller.process.paused_until < attempt.asked:
            late = self.world.now - attempt.asked - attempt.spec.wait
            assert late <= OVERRUN, f"never stuck: {attempt} ran {late:.3f} s past its wait"

    def goes_without(self, attempt, error):
        self._stops_waiting(attempt)
        if error is None:
            attempt.caller.note("finds it busy")
            wait = NEVER if attempt.spec.wait is None else attempt.spec.wait
            assert self.world.now >= attempt.asked + wait, f"{attempt} gave up early"
        elif isinstance(error, LockError) and not attempt.client.engine.closed:
            excused = (
                not self._untroubled(attempt.client, attempt.asked)
                if isinstance(error, LockUnavailable)
                else (any(each.caller is attempt.caller for each in self._inside))
            )
            assert excused, f"{attempt} failed for no reason: {error!r}"

    def enters(self, attempt):
        hold, spec = attempt.hold, attempt.spec
        attempt.tokens = {claim.name: claim.token for claim in hold.claims}
        attempt.caller.note("enters with", attempt.tokens)
        self._stops_waiting(attempt)
        assert hold.remaining, f"{attempt} was not valid when it was given"
        outer = next((each for each in self._inside if each.hold.claims == hold.claims), None)
        window = min(spec.ask.ttl, spec.ask.grace or NEVER)
        assert outer or hold.remaining <= window + EXACT, f"{attempt} is valid for more than its window"
        attempt.granted = hold.claims[-1].granted_at
        attempt.earliest_end = outer.earliest_end if outer else attempt.granted + spec.longest_hold
        attempt.latest_end = outer.latest_end if outer else attempt.granted + spec.longest_hold
        attempt.kept_until = attempt.granted + spec.min_hold
        self._kept_until = max(self._kept_until, attempt.kept_until)
        self._inside.append(attempt)
        for name in attempt.names if outer is None and not self._forced(attempt) else ():
            self._check_exclusion(attempt, name)
            self._check_predecessors(attempt, name)
            self._check_order(attempt, name)
            self._entered[name].append(attempt)

    def _check_exclusion(self, attempt, name):
        holders = self.holding(name)
        if attempt.share.mode == "permit":
            taken = sum(each.share.weight for each in holders)
            assert taken <= max(each.share.limit for each in holders), f"one holder: too many permits in {holders}"
        for other in self._inside:
            if other is not attempt and name in other.tokens and attempt.excludes(other):
                assert other not in holders, f"one holder: {attempt} entered beside {other}"
                if other.hold.phase is TAKEN:
                    other.overtaken_by = attempt

    def _check_predecessors(self, attempt, name):
        for earlier in self._entered[name]:
            assert attempt.tokens[name] != earlier.tokens[name], f"fenced: {attempt} has the token of {earlier}"
            if attempt.excludes(earlier):
                assert attempt.tokens[name] > earlier.tokens[name], f"fenced: {attempt} came after {earlier}"
                if self.world.now < earlier.kept_until and self._untroubled(earlier.client, earlier.asked):
                    assert self._forced(earlier), f"min_hold: {attempt} entered too soon after {earlier}"

    def _check_order(self, attempt, name):
        for other in self._waiting:
            # A first call also has to connect.
            slack = self.scene.order_within + self._trip * (1 if other.connected else 4)
            if (
                other.names == (name,)
                and other.asked + slack < attempt.asked
                and other.spec.wait != 0
                and self.world.now < other.asked + (other.spec.wait or NEVER)
                and attempt.excludes(other)
                and self._untroubled(other.client, other.asked)
                and self.table.last_forced.get(name, -1) < other.asked
            ):
                under_own_write = any(each.caller is attempt.caller for each in self._inside[:-1])
                assert under_own_write, f"fair: {attempt} passed {other}, which asked at {other.asked:.4f}"

    def extends(self, hold, ttl):
        self._longest_ttl = max(self._longest_ttl, ttl)
        for attempt in self._inside:
            if attempt.hold.claims == hold.claims and hold.claims[0].spec.ask.fixed:
                attempt.earliest_end = min(attempt.earliest_end, self.world.now + ttl)
                attempt.latest_end = attempt.granted + hold.claims[0].spec.max_hold

    def leaves_unbroken(self, attempt):
        # Only the store knows of a forced release, and not every release waits for its word.
        if not self._forced(attempt):
            assert not attempt.overtaken_by, f"no silent loss: {attempt} never heard of {attempt.overtaken_by}"

    def leaves(self, attempt):
        if attempt in self._inside:
            self._inside.remove(attempt)
        for name in attempt.names:
            self._used_at[name] = max(self._used_at[name], self.world.now, attempt.kept_until)
        if attempt.hold.lost and self._untroubled(attempt.client, attempt.asked):
            asked_for = any(
                token in (None, attempt.tokens[name]) for name in attempt.names for token in self._forces[name]
            )
            timed_out = self.world.now >= attempt.earliest_end - LOSS_NOTICE
            assert timed_out or (asked_for and self._forced(attempt)), f"{attempt} was lost: {attempt.hold.lost}"

    def _steady(self, name, before):
        """Those who held the name throughout a call, and whose clients could tell the store so."""
        return [each for each in self.holding(name) if each in before and self._untroubled(each.client, each.asked)]

    def shown(self, name, status, before):
        for attempt in self._steady(name, before):
            grant = attempt.tokens[name], attempt.hold.claims[attempt.names.index(name)].id.decode()
            assert grant in [(each.token, each.id) for each in status.holders], f"status leaves out {attempt}: {status}"

    def forces(self, name, token):
        self._forces[name].append(token)
        return self.holding(name)

    def has_forced(self, name, token, before):
        for attempt in self._steady(name, before):
            assert token not in (None, attempt.tokens[name]), f"a forced release missed {attempt}"

    def _recovered_at(self):
        """When the last dead or silent client's leases and places have run out, and the next waiter has noticed."""
        troubled_until = max(client.troubled_until for client in self.scene.clients)
        return troubled_until + max(self._longest_ttl * 4 / 3, LOOK_AGAIN) + SWEPT_WITHIN

    def check_progress(self):
        """Nobody waits for a name that nobody has."""
        for attempt in self._inside + [each for each in self._waiting if len(each.names) > 1]:
            for name in attempt.names if attempt.client.process.alive else ():
                self._used_at[name] = max(self._used_at[name], self.world.now)
        for attempt in self._waiting:
            free_since = max(attempt.asked, self._recovered_at(), *(self._used_at[name] for name in attempt.names))
            if attempt.client.process.alive:
                assert self.world.now < free_since + 0.03 + 8 * self._trip, f"never stuck: {attempt} waits for nobody"
        assert self.world.now < 600, "never stuck: ten minutes have passed"

    def quiet_from(self):
        troubles = (client.troubled_until for client in self.scene.clients)
        last = max(0, *troubles, *self._used_at.values(), *(caller.ended for caller in self.scene.callers))
        dead = not all(client.process.alive for client in self.scene.clients)
        return max(last + SWEPT_WITHIN, self._kept_until, self._recovered_at() if dead else 0)

    def check_tidiness(self):
        in_use = [status for status in self.table.statuses("") if status.holders or status.waiters]
        assert not in_use, f"tidy: the store still has {in_use}"
        for client in self.scene.clients:
            engine = client.engine
            left = {
                "claims": engine.registry.by_key,
                "parties": engine.store._unsettled,
                "handles": client.wire and client.wire.lines,
                "releases": engine.releasing,
                "names": engine.store._latest,
            }
            # An interrupt can leave a count or a note behind, and in a closed engine a record of what has ended.
            for harmless in ("releases", "names", *("claims", "parties") * engine.closed) * client.interrupted:
                del left[harmless]
            assert not (client.process.alive and any(left.values())), f"tidy: {client.name} still has {left}"


class Terms:
    """A lock's options, put into words only if a trace is printed."""

    def __init__(self, spec):
        self._spec = spec

    def __str__(self):
        spec, ask = self._spec, self._spec.ask
        terms = {"ttl": ask.ttl, "wait": spec.wait, "grace": ask.grace, "min_hold": spec.min_hold or None}
        terms |= {"max_hold": None if spec.max_hold == NEVER else spec.max_hold, "renew": False if ask.fixed else None}
        terms |= {"await_release": None if spec.await_release else False}
        terms |= {"permits": f"{ask.share.weight}/{ask.share.limit}" if ask.share.mode == "permit" else None}
        return " ".join(f"{option}={value}" for option, value in terms.items() if value is not None)
