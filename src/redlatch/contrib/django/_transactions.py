"""Acting just before a transaction commits, and after it ends in any way.

`on_commit` cannot do this: it runs too late to stop a commit, and is dropped by a rollback, even to a savepoint.
So the methods that end a transaction are wrapped, on each connection that has had something to keep.
"""

import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from django.db import DatabaseError, Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper as Connection

from redlatch import LockError, LockLost

ATTRIBUTE = "redlatch_transaction"

T = TypeVar("T")


def for_all(items: Iterable[T], action: Callable[[T], object]) -> None:
    """Go on past a LockError, and raise the first at the end."""
    errors = []
    for item in items:
        try:
            action(item)
        except LockError as error:
            errors.append(error)
    if errors:
        raise errors[0]


class Kept(Protocol):
    def confirm(self) -> None:
        """Raise LockLost if the transaction must not commit."""

    def let_go(self, transaction: "Transaction") -> None:
        """The transaction has ended."""


class Transaction:
    """What the current transaction of one connection keeps, by key."""

    def __init__(self) -> None:
        self.kept: dict[object, dict[Any, None]] = {}
        self.test_savepoint: str | None = None

    def _all(self) -> list[Kept]:
        return list({each: None for under_key in self.kept.values() for each in under_key})

    def confirm(self) -> None:
        for each in self._all():
            each.confirm()

    def end(self, committed: bool = False) -> None:
        """If a signal handler's exception cuts this short, the next call finishes it. `atomic` always makes one."""
        loss = None
        try:
            for_all(self._all(), lambda each: each.let_go(self))
        except LockError as error:
            loss = error
        self.kept, self.test_savepoint = {}, None
        if loss and committed:
            raise LockLost(f"{loss}. The transaction had committed by then")


def current_transactions() -> list[Transaction]:
    """Those of the calling thread that keep something."""
    found = (getattr(connection, ATTRIBUTE, None) for connection in connections.all(initialized_only=True))
    return [transaction for transaction in found if transaction is not None and transaction.kept]


def open_transactions() -> list[Transaction]:
    """Those that the calling thread is in, one for each database."""
    found = []
    for connection in connections.all(initialized_only=True):
        if connection.connection is None or connection.closed_in_transaction:
            continue
        if connection.autocommit and not connection.in_atomic_block:
            continue
        savepoint = None
        if any(map(_wraps_a_test, connection.atomic_blocks)) and not (savepoint := _test_savepoint(connection)):
            continue
        transaction: Transaction = getattr(connection, ATTRIBUTE, None) or _watch(connection)
        transaction.test_savepoint = savepoint
        found.append(transaction)
    return found


def _wraps_a_test(block: object) -> bool:
    return getattr(block, "_from_testcase", False)


def _test_savepoint(connection: Connection) -> str | None:
    """Inside a TestCase, what would be the application's transaction is a savepoint."""
    # The outermost block has no savepoint, so the two lists line up at their ends.
    blocks = zip(reversed(connection.atomic_blocks), reversed(connection.savepoint_ids), strict=False)
    own = [savepoint for block, savepoint in blocks if savepoint and not _wraps_a_test(block)]
    return own[-1] if own else None


def _watch(connection: Connection) -> Transaction:
    transaction = Transaction()
    setattr(connection, ATTRIBUTE, transaction)
    for wrapper in (_commit, _rollback, _close, _set_autocommit, _savepoint_commit, _savepoint_rollback):
        name = wrapper.__name__.removeprefix("_")
        setattr(connection, name, partial(wrapper, connection, transaction, getattr(connection, name)))
    # A thread can end with its transaction open. The database rolls that back when the connection is collected.
    weakref.finalize(connection, transaction.end).atexit = False
    return transaction


def _commit(connection: Connection, transaction: Transaction, commit: Callable[[], None]) -> None:
    if not transaction.kept or connection.in_atomic_block:
        commit()
        return
    try:
        transaction.confirm()
        commit()
    except DatabaseError:
        # The transaction may still be open. `atomic` rolls it back, and a caller of `commit` may try again.
        raise
    except BaseException:
        # After any other error, `atomic` just turns autocommit on, which on SQLite and MySQL would commit.
        try:
            connection.rollback()
        except Error:
            with suppress(Error):
                connection.close()
        raise
    transaction.end(committed=True)


def _rollback(_: Connection, transaction: Transaction, rollback: Callable[[], None]) -> None:
    rollback()
    transaction.end()


def _close(connection: Connection, transaction: Transaction, close: Callable[[], None]) -> None:
    try:
        close()
    finally:
        # An in-memory SQLite database ignores the call.
        if connection.connection is None or connection.closed_in_transaction:
            transaction.end()


def _set_autocommit(
    connection: Connection, transaction: Transaction, change: Callable[..., None], autocommit: bool, *a: Any, **k: Any
) -> None:
    """Turning it on is a commit on SQLite and MySQL."""
    if autocommit and transaction.kept:
        _commit(connection, transaction, partial(change, autocommit, *a, **k))
    else:
        change(autocommit, *a, **k)


def _savepoint_commit(
    connection: Connection, transaction: Transaction, commit: Callable[[str], None], sid: str
) -> None:
    if sid is None or sid != transaction.test_savepoint:
        commit(sid)
        return
    try:
        transaction.confirm()
    except BaseException:
        connection.savepoint_rollback(sid)
        raise
    commit(sid)
    transaction.end(committed=True)


def _savepoint_rollback(_: Connection, transaction: Transaction, rollback: Callable[[str], None], sid: str) -> None:
    rollback(sid)
    if sid is not None and sid == transaction.test_savepoint:
        transaction.end()
