"""What can go wrong with a lock. Bad arguments raise ValueError or TypeError instead."""

__all__ = ["LockBusy", "LockError", "LockLost", "LockNotOwned", "LockRecovering", "LockUnavailable"]


class LockError(Exception):
    """The base of all lock errors. Raised itself for misuse, such as upgrading a read lock."""


class LockBusy(LockError, TimeoutError):
    """Someone else had the lock for the whole wait."""


class LockLost(LockError):
    """The lease ended before it was released, so the work done under it may have had a rival."""


class LockNotOwned(LockError):
    """The caller tried to release or use a lease that it does not have."""


class LockUnavailable(LockError):
    """Redis could not say whether the lock is free."""


class LockRecovering(LockUnavailable):
    """Redis may have lost its locks, and grants nothing for `remaining` more seconds."""

    def __init__(self, message: str, remaining: float = 0.0) -> None:
        super().__init__(message)
        self.remaining = remaining
