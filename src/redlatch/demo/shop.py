"""Selling from a stock in SQL, which is a read, a check and a write: with redlatch, and without."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import redis

import redlatch

SCHEMA = """
CREATE TABLE items (id INTEGER PRIMARY KEY, stock INTEGER NOT NULL, fence INTEGER NOT NULL DEFAULT 0);
CREATE TABLE orders (id INTEGER PRIMARY KEY, item INTEGER NOT NULL);
"""

Outcome = Literal["sold", "sold out", "late"]
# The slow step between the read and the write. It is told the stock that was read.
Checkout = Callable[[int], None]


def buy(lock: redlatch.Lock, db: sqlite3.Connection, item: int, checkout: Checkout) -> Outcome:
    """The lock keeps buyers apart, and its token stops one who was frozen until the lock had moved on."""
    outcome: Outcome = "late"
    # Leaving the block raises LockLost after a loss. By then the fence has settled whether the sale counts.
    with suppress(redlatch.LockLost), lock as lease:
        outcome = buy_fenced(db, item, lease.token, checkout)
    return outcome


def buy_fenced(db: sqlite3.Connection, item: int, token: int, checkout: Checkout) -> Outcome:
    # Step 1: stamp the row while reading it. From here on, no earlier holder can write to it.
    with db:
        rows = db.execute(
            "UPDATE items SET fence = :token WHERE id = :item AND fence <= :token RETURNING stock",
            {"item": item, "token": token},
        ).fetchall()
    if not rows:
        return "late"
    [(stock,)] = rows
    if stock <= 0:
        return "sold out"

    checkout(stock)

    # Step 2: write only if the stamp is still ours.
    with db:
        written = db.execute(
            "UPDATE items SET stock = :stock WHERE id = :item AND fence = :token",
            {"item": item, "token": token, "stock": stock - 1},
        )
        if not written.rowcount:
            return "late"
        db.execute("INSERT INTO orders (item) VALUES (?)", (item,))
    return "sold"


# The rest is for comparison, and oversells.


def buy_unlocked(db: sqlite3.Connection, item: int, checkout: Checkout) -> Outcome:
    [(stock,)] = db.execute("SELECT stock FROM items WHERE id = ?", (item,))
    if stock <= 0:
        return "sold out"
    checkout(stock)
    with db:
        db.execute("UPDATE items SET stock = ? WHERE id = ?", (stock - 1, item))
        db.execute("INSERT INTO orders (item) VALUES (?)", (item,))
    return "sold"


def buy_with_plain_lock(lock: "redis.lock.Lock", db: sqlite3.Connection, item: int, checkout: Checkout) -> Outcome:
    """redis-py's Lock is the usual recipe: SET NX PX, then compare and delete. It has no token to fence with."""
    lock.acquire()
    try:
        return buy_unlocked(db, item, checkout)
    finally:
        with suppress(redis.RedisError):
            lock.release()
