import pytest

from peaslab import load_task, simulate, verify


def test_the_demo_writes_one_draft():
    result = simulate(load_task("workorder"))
    assert (len(result.world.written), result.broken_rules) == (1, ())


def test_two_episodes_hold_under_every_fault():
    found = verify(load_task("workorder"), faults="all", episodes=2)
    assert (found.verdict, found.warnings, found.bounds.assumptions) == ("holds", (), {})
    assert found.bounds.waits
    assert found.bounds.changes == ("record-is-edited",)


@pytest.mark.parametrize("settings", [{"skew_ms": 0}, {"skew_ms": 999}, {"clock_error_ms": 1_001}])
def test_a_clock_that_is_further_off_than_allowed_for_lets_a_stale_draft_through(settings):
    [violation] = verify(load_task("workorder", settings)).violations
    assert violation.rule == "drafts-are-fresh"
    assert violation.counterexample.cases[0]["clockErrorMs"] < 0
    assert "time" in [step.kind for step in violation.steps]
