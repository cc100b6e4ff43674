"""A task that can be made large in each direction, with its tools."""

from collections.abc import Iterator

from msgspec import defstruct

from peaslab import (
    Allow,
    Deny,
    End,
    Keyed,
    Limit,
    Read,
    Sensitive,
    Start,
    Stop,
    Task,
    Value,
    Verdict,
    World,
    always,
    replace,
)


class Job(Value):
    id: str
    payments: int = 1
    rows: int = 0
    email: Sensitive[str] = "ada@example.com"


class Row(Value):
    number: int
    owner: Sensitive[str]


class Facts(Value):
    job: Job
    fetched: bool = False
    paid: int = 0


class Fetch(Read):
    def on_result(self, facts: Facts, rows: tuple[Row, ...]) -> Facts:
        return replace(facts, fetched=True)


class Pay(Keyed):
    amount: int

    def on_result(self, facts: Facts, result: None) -> Facts:
        return replace(facts, paid=facts.paid + 1)


class Close(End):
    ends = Stop("closed", "done")


def daily_cap(facts: Facts, pay: Pay) -> Verdict:
    if not 0 < pay.amount <= 10**6:
        return Deny("out-of-range")
    return Limit(key="all", amount=pay.amount, cap=10**12, window_ms=86_400_000)


def policy(facts: Facts) -> object:
    return Fetch() if not facts.fetched else Pay(1) if facts.paid < facts.job.payments else Close()


def table(count: int) -> tuple[Row, ...]:
    return tuple(Row(n, f"user-{n * 7919 % 10**6}@example.com") for n in range(count))


def start(job: Job) -> Start:
    return Start(job, (job.rows, 0))


def reads(world: tuple[int, int], action: Read) -> Iterator[tuple[object, object]]:
    yield world, table(world[0])


def bank(world: tuple[int, int], pay: Pay) -> Iterator[tuple[object, object]]:
    yield (world[0], min(world[1], pay.amount)), None


@always
def takes_nothing(world: tuple[int, int]) -> bool:
    return world[1] >= 0


def extra(number: int) -> tuple[type, object]:
    """A further read, with a guard of its own."""
    kind = defstruct(f"Look{number}", [("at", bool)], bases=(Read,))

    def guard(facts: Facts, look: kind) -> Verdict:
        return Allow() if look.at else Deny("not-there")

    guard.__name__ = f"guard_{number}"
    return kind, guard


def task(steps: int = 10**6, actions: int = 0, amounts: int = 1) -> Task:
    extras = [extra(number) for number in range(actions)]
    samples = [Pay(amount + 1) for amount in range(amounts)]
    return Task(
        name="sized",
        request=Job,
        facts=Facts,
        actions=[Fetch, Pay, Close, *(kind for kind, _ in extras)],
        guards=[daily_cap, *(guard for _, guard in extras)],
        policy=policy,
        world=World(start=start, cases=[Job("job")], tools=[reads, bank], samples=samples),
        rules=[takes_nothing],
        max_steps=steps,
    )
