"""Warnings are errors here, so `check_env` must give none."""

import enum
from pathlib import Path
from typing import Any, Literal

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import InputError, Read, Start, Task, Value, World, load_task, replace, simulate
from peaslab.connect.gymnasium import ID, TaskEnv
from peaslab.connect.spaces import coding
from peaslab.core.errors import TaskError

EXAMPLES = Path(__file__).parents[2] / "examples"
REFUNDS = load_task(EXAMPLES / "refunds")
TASKS = ["maintenance", "freshness", "workorder", EXAMPLES / "refunds", EXAMPLES / "budget.py"]
SMALL = REFUNDS.world.cases[0]
LOOKUP, PAY_40, PAY_60 = REFUNDS.world.samples


def play(env, case, *proposals):
    env.reset(options={"case": case})
    return [env.step(env.proposals.index(proposal)) for proposal in proposals]


def endings(steps):
    return [step[1:4] for step in steps]


@pytest.mark.parametrize(
    "task", [*TASKS, EXAMPLES / "two_phase_commit.py"], ids=lambda t: Path(t).stem
)
def test_check_env(task):
    check_env(TaskEnv(task))


@pytest.mark.parametrize("task", TASKS, ids=lambda task: Path(task).stem)
def test_random_play_stays_in_the_space_breaks_no_rule_and_matches_a_simulation(task):
    env = TaskEnv(task)
    env.reset(seed=0)
    env.action_space.seed(0)
    for case in (list(env.task.world.cases) * 50)[:100]:
        env.reset(options={"case": case})
        proposals, over = [], False
        while not over:
            action = env.action_space.sample()
            proposals.append(env.proposals[action])
            observation, reward, terminated, truncated, _ = env.step(action)
            assert observation in env.observation_space
            assert reward >= 0
            over = terminated or truncated
        simulated = simulate(env.task, case, lambda _, left=proposals: left.pop(0), "approve")
        assert env.result.to_dict() == simulated.to_dict()


def test_an_ending_terminates_and_a_sometimes_rule_pays():
    steps = play(TaskEnv(REFUNDS), SMALL, PAY_60, LOOKUP, PAY_60)
    assert endings(steps) == [(0, False, False), (0, False, False), (1, True, False)]
    assert [step[0]["refused"] for step in steps] == [1, 0, 0]
    assert steps[0][4]["refusal"].reason == "order-not-confirmed"
    assert steps[1][0]["observation"]["order"]["value"]["paid"] == [100]
    assert steps[2][4]["status"] == "refunded"


def test_a_broken_rule_costs_more_than_it_gains():
    env = TaskEnv(REFUNDS.without("large-refund"))
    assert play(env, SMALL, LOOKUP, PAY_60)[-1][1] == -1
    assert env.result.broken_rules == ("large-refunds-were-approved",)


def test_the_step_limit_and_an_unanswered_question_truncate():
    env = TaskEnv(REFUNDS, answer=None)
    assert endings(play(env, SMALL, *[LOOKUP] * REFUNDS.max_steps))[-1] == (0, False, True)
    assert endings(play(env, SMALL, LOOKUP, PAY_60))[-1] == (0, False, True)
    assert env.result.reason == "approval-required"
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_a_no_is_a_refusal():
    _, (seen, *rest, info) = play(TaskEnv(REFUNDS, answer="reject"), SMALL, LOOKUP, PAY_60)
    assert (seen["refused"], rest) == (1, [0, False, False])
    assert info["refusal"].reason == "approval-rejected"


def test_a_reward_of_ones_own():
    def reward(before, step, after):
        return after.refunded - before.refunded - (step.outcome == "blocked")

    env = TaskEnv(REFUNDS, [{"id": "mine", "paid": 70, "asked": 40}], reward)
    assert [step[1] for step in play(env, None, PAY_40, LOOKUP, PAY_40)] == [-1, 0, 40]
    assert env.result.id == "mine"


class Coin(Value):
    id: str
    side: bool | None = None


class Toss(Read):
    def on_result(self, facts: Coin, side: bool) -> Coin:
        return replace(facts, side=side)


def coin(*sides):
    def start(case: Coin):
        return Start(case, 0)

    def toss(world, action: Toss):
        return [(world, side) for side in sides]

    world = World(start=start, cases=[Coin("a"), Coin("b")], tools=[toss])
    return Task(name="coin", request=Coin, actions=[Toss], world=world)


def test_the_seed_chooses_the_case_and_the_outcome():
    env = TaskEnv(coin(False, True))

    def draws():
        return [env.reset(seed=seed) and env.step(0)[4]["observation"] for seed in range(30)]

    assert draws() == draws()
    assert len(set(draws())) == 4


def test_it_can_be_made_vectorised_and_flattened():
    envs = gymnasium.make_vec(
        ID, 3, "sync", wrappers=[gymnasium.wrappers.FlattenObservation], task=REFUNDS
    )
    envs.reset(seed=1)
    envs.action_space.seed(1)
    for _ in range(20):
        assert envs.step(envs.action_space.sample())[0] in envs.observation_space


def test_mistakes_are_named():
    with pytest.raises(InputError, match="has no world"):
        TaskEnv(Task(name="bare", actions=[Toss], request=Coin))
    with pytest.raises(InputError, match="answer: expected"):
        TaskEnv(REFUNDS, answer="yes")
    with pytest.raises(InputError, match="cases"):
        TaskEnv(REFUNDS, cases=[])
    env = TaskEnv(coin("edge"))
    env.reset()
    with pytest.raises(InputError, match="expected 0 to 0, got -1"):
        env.step(-1)
    with pytest.raises(InputError, match="no result until"):
        _ = env.result
    with pytest.raises(TaskError, match="gives a wrong result"):
        env.step(0)


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Inner(Value):
    flag: bool
    colour: Colour | None
    size: int | None


class Everything(Value):
    word: Literal["a", "b"] | None
    count: int
    share: float
    text: str
    items: tuple[int, ...]
    either: int | str
    inner: Inner | None


class Chain(Value):
    next: "Chain | None" = None


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.builds(
        Everything,
        st.sampled_from(["a", "b", None]),
        st.integers() | st.just(10**400),
        st.floats(allow_nan=False),
        st.text() | st.just("\x7f\n" * 300),
        st.lists(st.integers()).map(tuple),
        st.integers() | st.text(),
        st.none() | st.builds(Inner, st.booleans(), st.from_type(Colour | None), st.integers()),
    )
)
def test_every_value_lands_in_its_space(value):
    for kind in (Everything, Any):
        space, encode = coding(kind)
        assert encode(value) in space


@pytest.mark.parametrize("kind", [Everything, Chain])
def test_a_space_can_be_sampled(kind):
    space, _ = coding(kind)
    assert space.sample() in space


def test_long_values_that_start_alike_differ():
    _, encode = coding(str)
    assert encode("x" * 300 + "a") != encode("x" * 300 + "b")


def test_none_differs_from_zero():
    _, encode = coding(int | None)
    assert (encode(None)["present"], encode(0)["present"]) == (0, 1)
