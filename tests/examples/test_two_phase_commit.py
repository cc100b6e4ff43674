from pathlib import Path

import pytest

from peaslab import load_task, verify

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "two_phase_commit.py")


@pytest.mark.parametrize(("managers", "states"), [(3, 288), (5, 8_832), (7, 296_448)])
def test_the_search_gives_the_published_counts(managers, states):
    found = verify(load_task(EXAMPLE, {"managers": managers}))
    assert (found.verdict, found.states) == ("holds", states)


def test_the_step_limit_cuts_nothing_off():
    assert verify(load_task(EXAMPLE, max_steps=100)).states == 288


@pytest.mark.parametrize("guard", ["undecided", "all-prepared"])
def test_each_guard_is_needed(guard):
    [violation] = verify(load_task(EXAMPLE), without=guard).violations
    assert violation.rule == "consistent"
