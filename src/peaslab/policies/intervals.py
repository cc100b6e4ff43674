"""Rates over repeated trials of the same cases, and how far they can be trusted.

Trials of one case are not independent: a policy that fails a case once tends to fail it again. So
the sample is the cases. Each gives a rate from 0 to 1, and such a rate varies no more than a coin
with the same mean does. Wilson's interval for that many coins therefore errs on the wide side, and
repeating trials can never make it look more certain than the cases allow.
"""

from collections.abc import Iterable
from math import comb, sqrt

from peaslab.core.values import Value

Z = 1.959964  # For 95%.


class Rate(Value):
    value: float
    low: float
    high: float
    cases: int


def rate(cases: Iterable[tuple[float, int]]) -> Rate | None:
    """From each case's `(hits, chances)`. None if there was no chance at all."""
    counted = [(hits, chances) for hits, chances in cases if chances]
    if not counted:
        return None
    total = sum(chances for _, chances in counted)
    p = sum(hits for hits, _ in counted) / total
    n = total**2 / sum(chances**2 for _, chances in counted)  # Kish: uneven cases count for fewer.
    middle = (p + Z**2 / (2 * n)) / (1 + Z**2 / n)
    reach = Z * sqrt(p * (1 - p) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    low, high = max(middle - reach, 0.0), min(middle + reach, 1.0)
    return Rate(round(p, 6), round(low, 6), round(high, 6), len(counted))


def pass_k(successes: int, trials: int, k: int) -> float:
    """The unbiased estimate of the chance that k trials of one case all succeed."""
    return comb(successes, k) / comb(trials, k)
