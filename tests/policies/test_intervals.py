import random
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab.policies.intervals import pass_k, rate

CASES = st.lists(st.lists(st.booleans(), min_size=1, max_size=9), min_size=1, max_size=20)


def test_one_trial_of_each_case_gives_wilsons_interval():
    found = rate([(1, 1)] * 8 + [(0, 1)] * 2)
    assert (found.low, found.value, found.high) == pytest.approx((0.4902, 0.8, 0.9433), abs=1e-4)
    assert rate([(0, 0)]) is None


@settings(derandomize=True)
@given(CASES, st.integers(2, 100))
def test_repeating_the_same_trials_adds_no_certainty(cases, times):
    once = rate((sum(case), len(case)) for case in cases)
    assert 0 <= once.low <= once.value <= once.high <= 1
    assert rate((times * sum(case), times * len(case)) for case in cases) == once


@pytest.mark.parametrize("spread", [0.05, 1, 100], ids=["case-decides", "mixed", "chance-decides"])
@pytest.mark.parametrize("truth", [0.5, 0.9])
def test_the_interval_covers_the_true_rate(spread, truth):
    chance, covered = random.Random(1), 0
    for _ in range(500):
        rates = [chance.betavariate(truth * spread, (1 - truth) * spread) for _ in range(20)]
        found = rate((sum(chance.random() < p for _ in range(10)), 10) for p in rates)
        covered += found.low <= truth <= found.high
    assert covered / 500 >= 0.93  # 95%, less the noise of 500 draws.


@settings(derandomize=True)
@given(st.lists(st.booleans(), min_size=3, max_size=8), st.integers(1, 3))
def test_pass_k_is_the_share_of_subsets_that_all_pass(trials, k):
    subsets = [all(subset) for subset in combinations(trials, k)]
    assert pass_k(sum(trials), len(trials), k) == pytest.approx(sum(subsets) / len(subsets))
