"""Tools for `freshness` that do no I/O. The clock is real, so odd records are well past stale."""

from time import time_ns


def lookup(call):
    age_ms = int(call.request.id[-1]) % 2 * 120_000
    return {"status": "ok", "recordedAtMs": time_ns() // 1_000_000 - age_ms}


def draft(call):
    pass
