from typing import Any

import pytest

from peaslab import Allow, Deny, Once, Value, replace, verify
from peaslab.core.errors import TaskError
from peaslab.verification import replay
from peaslab.verification.summary import bounds_table


class Facts(Value):
    request: Any
    agreed: bool = False


class Wipe(Once):
    pass


def listen(facts, text):
    return replace(facts, agreed="yes" in text)


def user_agreed(facts, wipe: Wipe):
    return Allow() if facts.agreed else Deny("not-agreed")


def untouched(done):
    return not done


@pytest.fixture
def chat(task_of):
    def build(**world):
        more = {"facts": Facts, "on_message": listen}
        return task_of(Wipe, untouched, [user_agreed], more=more, **world)

    return build


def test_what_the_user_says_is_in_the_story_and_takes_no_step(chat):
    task = chat(messages=["no", "not yesterday's"])
    [violation] = verify(task).violations
    assert [step.text for step in violation.steps] == [
        'The user says "not yesterday\'s".',
        "The agent proposes wipe. The guards allow it. The call runs.",
    ]
    assert replay(task, violation.counterexample).broken_rules == ("untouched",)


def test_the_bounds_list_the_messages(chat):
    found = verify(chat(messages=["no", "never"]))
    assert found.verdict == "holds"
    assert ("user", 'says up to 2 of "no" | "never"') in bounds_table(found.bounds)


def test_a_user_who_never_speaks_proves_nothing(chat):
    found = verify(chat())
    assert found.verdict == "inconclusive"
    assert "World(messages=...)" in found.why


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [("yes", "must be a list"), ([1], "must be strings"), (["yes"], "nothing would hear")],
)
def test_messages_that_cannot_be_said(task_of, messages, complaint):
    with pytest.raises(TaskError, match=complaint):
        task_of(Wipe, messages=messages)
