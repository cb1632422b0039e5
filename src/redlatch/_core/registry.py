"""A client's live claims, by owner and name."""

from collections.abc import Sequence

from .._port import Failure, Handle, Released, Store
from .._runtime.signal import Signal, ignore
from .claim import ENDED, HELD, WAITING, Claim


class Registry:
    """A claim is entered before the store hears of it, and taken out after the store has released it.

    So wherever a signal handler's exception strikes in between, a sweep finds the claim and finishes the job.
    """

    def __init__(self, store: Store[Handle]) -> None:
        self._store = store
        self.by_key: dict[tuple[object, str], tuple[Claim, ...]] = {}

    def claims(self) -> list[Claim]:
        return [claim for claims in self.by_key.values() for claim in claims]

    @property
    def active(self) -> bool:
        return any(claim.state is not ENDED for claims in self.by_key.values() for claim in claims)

    def end(self, claims: Sequence[Claim], done: Released = ignore) -> None:
        handles = []
        for claim in claims:
            # Invalid first: a rival may enter as soon as the release is sent.
            claim.valid_until, claim.state = 0.0, ENDED
            if claim.signals:
                claim.announce()
            handles.append(claim.handle)
        self._store.release(handles, done)
        for claim in claims:
            # A `with` block that has lost its lease must still find that, if it tries to re-enter.
            if claim.holds and any(hold.in_block for hold in claim.holds):
                continue
            listed = self.by_key.get(claim.key, ())
            if len(listed) > 1:
                self.by_key[claim.key] = tuple(other for other in listed if other is not claim)
            elif claim in listed:
                del self.by_key[claim.key]

    def abort(self, claims: Sequence[Claim], reason: str, tell: bool = True) -> Signal:
        """End waits with an error and leases with a loss. Await it for the release."""
        for claim in claims:
            if claim.state is HELD:
                claim.lose(reason, tell)
            elif claim.state in WAITING:
                claim.failure = Failure(f"the wait for {claim.name!r} ended: {reason}", lasting=True)
        released = Signal()
        self.end(claims, released.set)
        return released

    def sweep(self) -> None:
        """Wake whom nobody woke, release what nobody is left to release, and forget what has ended."""
        claims = self.claims()
        for claim in claims:
            if claim.signals and claim.state is not claim.awaited_in:
                claim.announce()
            for hold in claim.holds:
                if hold.abandoned:
                    hold.drop()
                    claim.holds = tuple(other for other in claim.holds if other is not hold)
        if over := [claim for claim in claims if claim.state is ENDED or not claim.holds]:
            self.end(over)
