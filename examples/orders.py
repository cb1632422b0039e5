"""Order processing: many buyers, little stock, and no overselling even if a buyer stalls past its lease.

REDLATCH_URL=redis://localhost:6379/0 python examples/orders.py
"""

import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import redlatch

locks = redlatch.connect()

SCHEMA = """
CREATE TABLE products (id INTEGER PRIMARY KEY, stock INTEGER NOT NULL, fence BIGINT NOT NULL DEFAULT 0);
CREATE TABLE orders (product_id INTEGER NOT NULL, buyer TEXT NOT NULL);
"""
STAMP = "UPDATE products SET fence = :token WHERE id = :id AND fence <= :token RETURNING stock"
WRITE = "UPDATE products SET stock = :stock WHERE id = :id AND fence = :token"


def place_order(db, product_id, buyer, approve=lambda buyer: True):
    """Whether the buyer got one. `approve` stands for slow work outside the database, such as a fraud check."""
    with locks.lock(f"product:{product_id}", wait=10) as lease:
        fence = {"id": product_id, "token": lease.token}
        # Step 1: stamp the row while reading it. From here on, no earlier holder can write.
        with db:
            rows = db.execute(STAMP, fence).fetchall()
        if not rows:
            raise redlatch.LockLost(f"product {product_id} is gone, or a later holder has it")
        [(stock,)] = rows
        if stock == 0 or not approve(buyer):
            return False
        # Step 2: write only if the stamp is still ours, and commit before the release.
        with db:
            if db.execute(WRITE, fence | {"stock": stock - 1}).rowcount == 0:
                raise redlatch.LockLost(f"a later holder has product {product_id}")
            db.execute("INSERT INTO orders VALUES (?, ?)", (product_id, buyer))
        return True


def main():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "shop.db")
        with closing(sqlite3.connect(path)) as db:
            db.executescript(SCHEMA + "INSERT INTO products (id, stock) VALUES (42, 10);")

        def buy(number):
            with closing(sqlite3.connect(path)) as db:
                return place_order(db, 42, f"buyer-{number}")

        with ThreadPoolExecutor(8) as pool:
            sold = sum(pool.map(buy, range(30)))
        print(f"30 buyers, 10 in stock, {sold} sold")


if __name__ == "__main__":
    main()
