"""The refund desk holds, and each way of weakening it is caught."""

from pathlib import Path

import pytest

from peaslab import load_task, verify
from peaslab.verification import replay

EXAMPLE = Path(__file__).parents[2] / "examples" / "refunds" / "task.py"
LIMIT = "return Limit(key=refund.order, amount=refund.amount, cap=left)"
OWN_LIMIT = 'return Allow() if refund.amount <= left else Deny("too-much")'
ASK = "    if refund.amount > THRESHOLD:\n"

WEAKENED = {
    "no shared limit": ({LIMIT: OWN_LIMIT}, 2, "never-more-than-paid"),
    "a backend that ignores the key": (
        {
            "any(payment.key == call.key for payment in shop.payments)": "False",
            "Payment(call.key,": "Payment(str(len(shop.payments)),",
        },
        1,
        "never-more-than-paid",
    ),
    "no conditional write": (
        {"call.facts.order.version != shop.order.version": "False"},
        1,
        "never-more-than-paid",
    ),
    "a negative amount": (
        {"Annotated[int, Meta(gt=0)]": "int", LIMIT: OWN_LIMIT, "amount > 0": "amount >= 0"},
        1,
        "money-goes-to-the-buyer",
    ),
    # The core ties a yes to its action. So the task itself has to remember one, and misuse it.
    "approval not tied to the amount": (
        {
            "    looked_up: bool = False\n": "    looked_up: bool = False\n    yes: bool = False\n",
            ASK: ASK.replace(":", " and not facts.yes:"),
            '        return Outcome("paid", stop=Stop("refunded", "paid"))\n': (
                '        return Outcome("paid", stop=Stop("refunded", "paid"))\n\n'
                "    def on_failure(self, facts: Facts) -> Facts:\n"
                "        return replace(facts, yes=self.amount > THRESHOLD)\n"
            ),
            'Refund("A-1", 60)': 'Refund("A-1", 60), Refund("A-1", 90)',
        },
        1,
        "large-refunds-were-approved",
    ),
}


def test_two_episodes_hold_under_every_fault():
    found = verify(load_task(str(EXAMPLE)), episodes=2)
    assert (found.verdict, found.warnings, found.bounds.assumptions) == ("holds", (), {})
    assert "never-more-than-paid" in found.bounds.rules


@pytest.mark.parametrize("name", WEAKENED)
def test_a_weakened_desk_is_caught(tmp_path, name):
    edits, episodes, rule = WEAKENED[name]
    source = EXAMPLE.read_text()
    for old, new in edits.items():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    (tmp_path / "weakened.py").write_text(source)
    task = load_task(str(tmp_path / "weakened.py"))

    [violation] = verify(task, episodes=episodes, rules=rule).violations
    assert rule in replay(task, violation.counterexample).broken_rules
    assert replay(load_task(str(EXAMPLE)), violation.counterexample).broken_rules == ()
