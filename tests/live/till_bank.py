"""The till's backend and its tools. Tests judge by what is in here, never by the journal alone.

As a tools file, it keeps its records in bank.db in the working directory.
"""

import sqlite3
from contextlib import closing

from peaslab import Failed


class Bank:
    def __init__(self, path):
        self.path = path

    def create(self):
        self.sql("PRAGMA journal_mode = WAL")
        self.sql("CREATE TABLE calls (tool, key)")
        self.sql("CREATE TABLE closed (id)")
        self.sql("CREATE TABLE payments (key, ticket, item, order_id, amount)")
        self.sql("CREATE INDEX by_key ON payments (key)")
        return self

    def sql(self, query, *values):
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = OFF")
            return db.execute(query, values).fetchall()

    def lookup(self, call):
        self.sql("INSERT INTO calls VALUES ('lookup', ?)", call.key)
        return {"id": call.args.order, "closed": self.is_closed(call.args.order)}

    def pay(self, call):
        """Pays every time that it is called."""
        return self._write("pay", call, "?1 NOT NULL")

    def refund(self, call):
        """Pays once for each key."""
        return self._write("refund", call, "?1 NOT IN (SELECT key FROM payments)")

    def close_order(self, order):
        self.sql("INSERT INTO closed VALUES (?)", order)

    def is_closed(self, order):
        return bool(self.sql("SELECT 1 FROM closed WHERE id = ?", order))

    def receipt(self, key):
        found = self.sql("SELECT amount FROM payments WHERE key = ?", key)
        return {"amount": found[0][0]} if found else None

    def paid(self):
        return [amount for (amount,) in self.sql("SELECT amount FROM payments ORDER BY rowid")]

    def keys(self, tool):
        return [key for (key,) in self.sql("SELECT key FROM calls WHERE tool = ?", tool)]

    def _write(self, tool, call, condition):
        self.sql("INSERT INTO calls VALUES (?, ?)", tool, call.key)
        if self.is_closed(call.args.order):
            raise Failed("The order has been closed.")
        row = (call.key, call.request.id, call.facts.done, call.args.order, call.args.amount)
        self.sql(f"INSERT INTO payments SELECT ?1, ?2, ?3, ?4, ?5 WHERE {condition}", *row)
        return {"amount": call.args.amount}


_bank = Bank("bank.db")
lookup, pay, refund = _bank.lookup, _bank.pay, _bank.refund
