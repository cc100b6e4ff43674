"""A task with a world as a Gymnasium environment. A step is one proposal, and all that comes of it.

As in a simulation, there are no faults, nobody else changes the world, and the clock stands still.
"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from msgspec.structs import replace

from peaslab.connect.spaces import coding
from peaslab.core import episode as core
from peaslab.core.actions import Action
from peaslab.core.errors import InputError, needs
from peaslab.core.task import Task
from peaslab.core.trace import Step, last_step
from peaslab.core.values import convert
from peaslab.files.code import load_task
from peaslab.simulation.models import acted, blame, satisfies, world_of
from peaslab.simulation.result import Result
from peaslab.simulation.run import Answer
from peaslab.verification import moves
from peaslab.verification.scope import Scope

with needs("gymnasium"):
    import gymnasium
    from gymnasium import spaces

ID = "peaslab/Task-v0"

Reward: TypeAlias = Callable[[Any, Step, Any], float]
"""`(world before, step, world after)`."""


class TaskEnv(gymnasium.Env[dict[str, Any], Any]):
    """`task` is a `Task`, or names one. Action `n` proposes `proposals[n]`.

    `answer` is what a person says when asked. With None, the question truncates the episode.
    """

    def __init__(
        self,
        task: Task | str | Path,
        cases: Sequence[Any] | None = None,
        reward: Reward | None = None,
        answer: Answer | None = "approve",
    ) -> None:
        given = {"task": task, "cases": cases, "reward": reward, "answer": answer}
        self.spec = dataclasses.replace(gymnasium.spec(ID), kwargs=given)
        if answer not in (None, "approve", "reject"):
            raise InputError(f"answer: expected 'approve' or 'reject', got {answer!r}")
        task = task if isinstance(task, Task) else load_task(task)
        if cases is not None and task.world:
            typed = [convert(case, task.plan.case) for case in cases]
            task = replace(task, world=replace(task.world, cases=typed))
        self.task, self._model, self._reward, self._answer = task, world_of(task), reward, answer
        self.proposals = _proposals(task)
        self._coding = coding(task.plan.sensor.returns if task.sensor else task.plan.facts)
        self.action_space = spaces.Discrete(len(self.proposals))
        self.observation_space = spaces.Dict(
            {"observation": self._coding.space, "refused": spaces.Discrete(2)}
        )
        self._history: list[core.Episode] = []
        self._worlds: list[Any] = []

    @property
    def result(self) -> Result:
        """The episode that has just finished, as `simulate` gives one."""
        if not self._history or self._history[-1].phase == "ready":
            raise InputError("there is no result until an episode is terminated or truncated")
        return Result(self.task, self._history, self._worlds)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Draws one of the cases, unless `options` has a `case`."""
        super().reset(seed=seed)
        task, case = self.task, (options or {}).get("case")
        case = self._draw(self._model.cases) if case is None else convert(case, task.plan.case)
        try:
            begun, (seat,) = moves.seats(task, task.plan, [case])
            self._history, self._worlds, self._now = [seat.episode], [begun.world], begun.now
            self._scored: set[str] = set()
            self._score(self._worlds)  # What is so at the start is not the agent's doing.
            return self._observe()
        except Exception as error:
            raise blame(task, error) from error

    def step(self, action: int) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        if not self._history or self._history[-1].phase != "ready":
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset()")
        if action not in self.action_space:
            raise InputError(f"action: expected 0 to {len(self.proposals) - 1}, got {action!r}")
        known = len(self._worlds)
        try:
            episode = self._play(self.proposals[int(action)])
            self._history.append(episode)
            observation, info = self._observe()
            reward = 0.0 if self._reward else self._score(self._worlds[known:])
        except Exception as error:
            raise blame(self.task, error) from error
        if self._reward:
            reward = float(
                self._reward(self._worlds[known - 1], last_step(episode), self._worlds[-1])
            )
        truncated = episode.phase == "asking" or episode.end is core.STEP_LIMIT
        return observation, reward, episode.phase == "ended" and not truncated, truncated, info

    def _play(self, proposal: Action) -> core.Episode:
        plan, now, worlds = self.task.plan, self._now, self._worlds
        seat = moves.Seat(core.propose(plan, self._history[-1], self._seen, proposal, now))
        while True:
            episode, result = seat.episode, None
            if episode.phase == "calling":
                world, result = self._draw(moves.answers(episode, worlds[-1], now))
                acted(episode.decision.actuator, result)  # Raises if no real tool could give it.
                worlds.append(world)
                kind: moves.Kind = "reply"
            elif episode.phase == "asking" and self._answer:
                kind = self._answer
                if kind == "approve" and self._model.on_approval:
                    worlds.append(self._model.on_approval(worlds[-1], episode.decision.action))
            else:
                return episode
            seat = moves.advance(plan, seat, kind, 0, result, now, lambda *_: 0)

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        episode, sensor = self._history[-1], self.task.plan.sensor
        if not episode.step and episode.end:
            raise ValueError(episode.end.message)  # The task could not make its first facts.
        self._seen = sensor.function(episode.facts, *[self._now] * sensor.timed)
        refusal = core.refusal(episode)
        info = {"observation": self._seen, "refusal": refusal}
        if end := episode.end or core.WAITS.get(episode.phase):
            info |= {"status": end.status, "reason": end.reason}
        encoded = self._coding.encode(self._seen)
        return {"observation": encoded, "refused": int(refusal is not None)}, info

    def _score(self, worlds: Sequence[Any]) -> float:
        """Each rule counts once an episode. To break one costs more than all the rest can earn."""
        plan, score = self.task.plan, 0.0
        stakes = [(plan.sometimes, True, 1), (plan.always, False, -1 - len(plan.sometimes))]
        for rules, verdict, points in stakes:
            for rule in rules:
                if rule.name not in self._scored and verdict in [
                    satisfies(rule, w) for w in worlds
                ]:
                    self._scored.add(rule.name)
                    score += points
        return score

    def _draw(self, options: Sequence[Any]) -> Any:
        return options[int(self.np_random.integers(len(options)))]


def _proposals(task: Task) -> tuple[Action, ...]:
    """Those that verification tries, less the malformed ones."""
    scope = Scope(task, None, "none", 1)
    try:
        scope.prepare()
    except Exception as error:
        raise blame(task, error) from error
    if found := tuple(proposal for proposal in scope.proposals if isinstance(proposal, Action)):
        return found
    raise InputError(f"no arguments were found for {task.name!r}; give its world `samples`")


gymnasium.register(ID, entry_point=f"{__name__}:TaskEnv")
