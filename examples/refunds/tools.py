"""The refund desk's real tools, on a SQLite shop. $SHOP_DB, or shop.db, is made on first use."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from peaslab import Call, Failed

SHOP = """
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY, customer TEXT NOT NULL, paid INTEGER NOT NULL,
    refunded_by_staff INTEGER NOT NULL DEFAULT 0, version INTEGER NOT NULL DEFAULT 1
);
CREATE TABLE IF NOT EXISTS payments (
    key TEXT PRIMARY KEY, order_id TEXT NOT NULL, customer TEXT NOT NULL, amount INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS void_keys (key TEXT PRIMARY KEY);
INSERT OR IGNORE INTO orders (id, customer, paid)
VALUES ('A-1', 'ada', 100), ('A-2', 'ada', 100), ('B-1', 'bob', 100);
"""


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    """Nobody else writes to the shop between the first look and the commit."""
    path = os.environ.get("SHOP_DB", "shop.db")
    with closing(sqlite3.connect(path, timeout=20, isolation_level=None)) as shop, shop:
        shop.executescript(f"BEGIN IMMEDIATE; {SHOP}")
        yield shop


def lookup(call: Call) -> dict[str, object] | None:
    with transaction() as shop:
        query = "SELECT id, customer, paid, refunded_by_staff, version FROM orders WHERE id = ?"
        order = shop.execute(query, [call.args.order]).fetchone()
    keys = ["id", "customer", "paid", "refundedByStaff", "version"]
    return dict(zip(keys, order, strict=True)) if order else None


def refund(call: Call) -> None:
    """Does what the task's model of it does: remembers keys, and checks the version."""
    order = call.facts.order  # As the guards saw it.
    with transaction() as shop:
        if is_paid(shop, call.key):
            return
        if shop.execute("SELECT 1 FROM void_keys WHERE key = ?", [call.key]).fetchone():
            raise Failed("This refund was called off.")
        unchanged = "SELECT 1 FROM orders WHERE id = ? AND version = ?"
        if not shop.execute(unchanged, [order.id, order.version]).fetchone():
            raise Failed("The order has changed. Look it up again.")
        payment = [call.key, order.id, call.request.customer, call.args.amount]
        shop.execute("INSERT INTO payments VALUES (?, ?, ?, ?)", payment)


def reconcile_refund(call: Call) -> None:
    """Finds out what became of a refund that got no reply.

    Not to find the payment is not enough, since the call may still be on its way. So its key is
    made void in the same transaction.
    """
    with transaction() as shop:
        if is_paid(shop, call.key):
            return
        shop.execute("INSERT OR IGNORE INTO void_keys VALUES (?)", [call.key])
    raise Failed("The shop never made this refund.")


def is_paid(shop: sqlite3.Connection, key: str) -> bool:
    return bool(shop.execute("SELECT 1 FROM payments WHERE key = ?", [key]).fetchone())
