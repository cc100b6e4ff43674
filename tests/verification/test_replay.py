"""Hand-written runs of the refund desk, and the words in which they are told."""

import random
from pathlib import Path
from typing import get_args

import pytest

from peaslab import InputError, load_task
from peaslab.core.errors import TaskError
from peaslab.verification import replay
from peaslab.verification.moves import Kind

REFUNDS = str(Path(__file__).parents[2] / "examples" / "refunds" / "task.py")
CASE = {"id": "t", "paid": 100, "asked": 40}
LOOKUP = [{"kind": "propose", "name": "lookup", "args": {"order": "A-1"}}, {"kind": "reply"}]
STAFF = {"kind": "change", "name": "staff-refund-the-rest"}

SMALL, LARGE = 'refund(order="A-1", amount=40)', 'refund(order="A-1", amount=60)'
ALLOWED = f"The agent proposes {SMALL}. The guards allow it."
ASKED = f"The agent proposes {LARGE}. The guard large-refund asks a person."


def refund(amount):
    return {"kind": "propose", "name": "refund", "args": {"order": "A-1", "amount": amount}}


def play(*events):
    """What follows a lookup. A word stands for an event of that kind."""
    events = [{"kind": event} if isinstance(event, str) else event for event in events]
    stored = {"task": "refunds", "rule": "any", "cases": [CASE], "events": LOOKUP + events}
    return replay(load_task(REFUNDS), stored).steps[1:]


@pytest.mark.parametrize(
    ("events", "story"),
    [
        (["fail"], [f"{ALLOWED} The call fails without acting."]),
        (
            ["lost", "settle"],
            [
                f"{ALLOWED} The call runs, but the reply is lost.",
                f"It turns out that the call to {SMALL} did act.",
            ],
        ),
        (
            ["timeout", "dismiss"],
            [
                f"{ALLOWED} The call times out, and never reaches the tool.",
                f"It turns out that the call to {SMALL} came to nothing.",
            ],
        ),
        (
            ["late", "resend", "reply", "stray"],
            [
                f"{ALLOWED} The call times out, but is still on its way.",
                f"The call to {SMALL} is sent again, under the same key. The call runs.",
                f"An old copy of the call to {SMALL} reaches the tool, and runs.",
            ],
        ),
        (
            ["crash-after"],
            [f"{ALLOWED} The call runs, but the process dies before it records that."],
        ),
        (
            [STAFF, {"kind": "time", "ms": 7_200_000}, "reply"],
            [
                ALLOWED,
                "The world changes (staff-refund-the-rest).",
                "Time passes: 7,200,000 ms (2 hours).",
                f"The call to {SMALL} is refused (The order has changed. Look it up again).",
            ],
        ),
    ],
)
def test_each_fault_has_its_words(events, story):
    assert [step.text for step in play(refund(40), *events)] == story


@pytest.mark.parametrize(
    ("events", "story"),
    [
        (["reject"], [f"A person rejects {LARGE}."]),
        (["expire"], [f"Nobody approves {LARGE} in time."]),
        (
            ["lapse", "approve"],
            [
                "The time for the approval runs out.",
                f"A person approves {LARGE}. The approval has run out, so nothing is sent.",
            ],
        ),
        (
            ["approve", "fail"],
            [
                f'A person approves {LARGE}. The boundary checks again with lookup(order="A-1"). '
                "The call fails without acting. "
                "The check could not be made again, so nothing is sent."
            ],
        ),
    ],
)
def test_each_way_for_an_approval_to_fall_through_has_its_words(events, story):
    assert [step.text for step in play(refund(60), *events)] == [ASKED, *story]


def test_each_step_shows_what_it_did_to_the_world():
    assert [step.world for step in play(refund(40), "reply", STAFF)] == [
        ('payments gains {"key": "t:1", "to": "buyer", "amount": 40}',),
        ("order.refundedByStaff goes from 0 to 60", "order.version goes from 1 to 2"),
    ]


def test_what_cannot_happen_any_more_is_left_out():
    [step] = play(refund(101), "reply", "approve", {"kind": "change", "name": "gone"})
    assert step.text.endswith("The guard within-payment blocks it (limit-reached).")


@pytest.mark.parametrize(
    ("event", "complaint"),
    [("explode", "kind"), ({"kind": "reply", "episode": 1}, "an episode that has no case")],
)
def test_a_damaged_counterexample_is_bad_input(event, complaint):
    with pytest.raises(InputError, match=complaint):
        play(event)


def test_any_jumble_of_events_replays_or_is_bad_input():
    draw = random.Random(9)
    odd = {
        "episode": [0, 0, 0, 1, -1],
        "which": [0, 0, 1, -1, 2**70],
        "choice": [0, 1, -1, 2**70],
        "ms": [0, 1, -5, 10**400],
        "name": ["refund", "lookup", "staff-refund-the-rest", "", "\0"],
        "args": [None, "{", [], {"order": "A-1"}, {"order": "A-1", "amount": 60}],
    }
    played = 0
    for _ in range(400):
        events = [refund(draw.choice([40, 60]))]
        for kind in draw.choices(get_args(Kind), k=12):
            events.append({"kind": kind} | {k: draw.choice(odd[k]) for k in draw.sample([*odd], 1)})
        try:
            played += len(play(*events))
        except InputError as error:
            assert not isinstance(error, TaskError), events  # noqa: PT017
    assert played  # Not all were refused.
