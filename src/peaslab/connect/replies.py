"""What a model is told of its call, in the same words over every connection."""

from typing import Any

from peaslab.core.task import Task
from peaslab.live.result import Reply


def shows_result(task: Task, reply: Reply) -> bool:
    """Whether the agent may see the result as it came. If not, it gets the observation.

    A sensor or an `on_result` is where an author leaves things out, such as another customer's
    order. So either one hides the result, unless the action says `shows_result = True`.
    """
    actuator = task.plan.by_name.get(reply.step.enforced or "") if reply.step else None
    if not reply.ok or actuator is None or actuator.effect == "end":
        return False
    return getattr(actuator.type, "shows_result", not (task.sensor or actuator.on_result)) is True


def for_model(reply: Reply, **seen: Any) -> dict[str, Any]:
    """`seen` is the `result` or the `observation`."""
    data = {"status": reply.status, "reason": reply.reason, **seen}
    if reply.refusal:
        data["refusal"] = reply.refusal
    if reply.ticket:
        data["ticket"] = reply.ticket
    return data
