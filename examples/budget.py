from typing import Annotated

from peaslab import Limit, Meta, Once, Start, Task, Value, Verdict, World, always


class Job(Value):
    id: str
    budget: int


class Pay(Once):  # An action: its fields are its arguments.
    amount: Annotated[int, Meta(gt=0)]


def within_budget(job: Job, pay: Pay) -> Verdict:  # A guard for Pay.
    return Limit(key=job.id, amount=pay.amount, cap=job.budget)


def start(job: Job) -> Start:  # The world is one number: the balance.
    return Start(job, world=job.budget)


def bank(balance: int, pay: Pay) -> list[tuple[int, None]]:  # A model of the tool.
    return [(balance - pay.amount, None)]


@always
def never_overdrawn(balance: int) -> bool:  # A rule about the world.
    return balance >= 0


task = Task(
    name="budget",
    request=Job,
    actions=[Pay],
    guards=[within_budget],
    policy=lambda job: Pay(60),  # An agent that never stops paying.
    max_steps=2,
    world=World(start=start, cases=[Job("job-1", budget=100)], tools=[bank]),
    rules=[never_overdrawn],
)
