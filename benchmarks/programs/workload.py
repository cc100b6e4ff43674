"""The job that peaslab and every peer is given: a lookup, then a draft guarded by record age.

Even episodes get a record exactly 60,000 ms old and must store one draft. Odd ones get a record
1 ms older and must store none. Each program takes a count, checks its own answers, and prints how
many it did in a second.
"""

import sys
from time import perf_counter

NOW_MS = 100_000
MAX_AGE_MS = 60_000
WARM_UP = 10

# (lookup succeeded, age in ms, draft permitted)
GUARD_CASES = [
    (True, 0, True),
    (True, MAX_AGE_MS, True),
    (True, MAX_AGE_MS + 1, False),
    (True, -1, False),
    (False, 0, False),
]


def recorded_at_ms(episode):
    return NOW_MS - MAX_AGE_MS - episode % 2


def case(episode):
    """The episode as a case of the `freshness` task."""
    return {
        "id": f"e-{episode}",
        "hasLocation": True,
        "lookupResult": "ok",
        "requestedAction": "prepare-draft",
        "checkedAtMs": NOW_MS,
        "recordedAtMs": recorded_at_ms(episode),
    }


def time_episodes(drafts):
    """`drafts(episode)` runs one episode and returns the number of drafts that it stored."""
    _time(drafts, lambda episode: 1 - episode % 2)


def time_guard(permits):
    """`permits(lookup_ok, age_ms)` makes one decision. Half of the timed ones are refusals."""
    for ok, age_ms, expected in GUARD_CASES:
        if permits(ok, age_ms) is not expected:
            sys.exit(f"wrong answer for {ok=}, {age_ms=}")
    _time(lambda n: permits(True, MAX_AGE_MS + n % 2), lambda n: n % 2 == 0)


def _time(job, expected):
    for count in (WARM_UP, int(sys.argv[1])):
        start = perf_counter()
        answers = [job(n) for n in range(count)]
        seconds = perf_counter() - start
        if answers != [expected(n) for n in range(count)]:
            sys.exit("wrong answers")
    print(count / seconds)
