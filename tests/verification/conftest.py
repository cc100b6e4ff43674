import pytest

from peaslab import Start, Task, Value, World, always


class Case(Value):
    id: str


def record(done, action):
    yield (*done, action), None


def anything(done):
    return True


@pytest.fixture
def task_of():
    """A task with one write. Unless told otherwise, its world lists the writes that were done."""

    def build(
        action, rule=anything, guards=(), model=record, first=(), steps=1, more=None, **world
    ):
        def start(case: Case):
            return Start(case, first)

        def tool(world, action: action):
            return model(world, action)

        return Task(
            name="small",
            request=Case,
            actions=[action],
            guards=list(guards),
            unguarded=[action],
            max_steps=steps,
            world=World(start=start, cases=[Case("only")], tools=[tool], **world),
            rules=[always(rule)],
            **more or {},
        )

    return build
