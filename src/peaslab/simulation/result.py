"""How a simulated episode went."""

from typing import Any

from peaslab.core.episode import WAITS, Episode
from peaslab.core.task import Task
from peaslab.core.trace import Step, result_fields, trace
from peaslab.core.values import Value, plain
from peaslab.simulation.models import blame, satisfies


class Result(Value):
    """Keeps each state of the episode and of the world. All else is read off those on demand."""

    task: Task
    history: list[Episode]
    worlds: list[Any]

    @property
    def id(self) -> str:
        return self.history[-1].id

    @property
    def status(self) -> str:
        last = self.history[-1]
        return (last.end or WAITS[last.phase]).status

    @property
    def reason(self) -> str:
        last = self.history[-1]
        return (last.end or WAITS[last.phase]).reason

    @property
    def message(self) -> str:
        """More about the ending, such as the error and line of a policy that raised."""
        last = self.history[-1]
        return last.end.message if last.end else ""

    @property
    def trace(self) -> tuple[Step, ...]:
        return trace(self.history)

    @property
    def world(self) -> Any:
        """The world at the end."""
        return self.worlds[-1]

    @property
    def report(self) -> Any:
        """What the world's `report` says of it, if there is one."""
        model = self.task.world
        try:
            return model.report(self.worlds[-1]) if model and model.report else None
        except Exception as error:
            raise blame(self.task, error) from error

    @property
    def broken_rules(self) -> tuple[str, ...]:
        """The `always` rules that did not hold at some moment."""
        try:
            broken = [
                rule.name
                for world in self.worlds
                for rule in self.task.plan.always
                if not satisfies(rule, world)
            ]
        except Exception as error:
            raise blame(self.task, error) from error
        return tuple(dict.fromkeys(broken))

    @property
    def external_actions(self) -> int:
        """Calls to real tools. A simulation has none to call."""
        return 0

    def fields(self) -> dict[str, Any]:
        """The keys of `to_dict`, with their values still typed."""
        data = result_fields(self, self.message, self.report)
        if broken := self.broken_rules:
            data["brokenRules"] = broken
        return data

    def to_dict(self) -> dict[str, Any]:
        """What `peas run --json` prints."""
        data: dict[str, Any] = plain(self.fields())
        return data

    def __repr__(self) -> str:
        return f"Result({', '.join(f'{key}={value!r}' for key, value in self.fields().items())})"
