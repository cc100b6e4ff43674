"""A box office: check a show, then book seats. Whatever the agent does, it cannot oversell."""

from typing import Annotated

import peaslab
from peaslab import Action, Deny, Limit, Meta, Start, Stop, Value, Verdict
from peaslab.policies import Refusal

Seats = Annotated[int, Meta(ge=1, le=6)]


class Request(Value):
    id: str
    show: str
    seats: Seats


class Facts(Value):
    """What the boundary has learnt so far. Guards and the policy see this, never the world."""

    request: Request
    capacity: int | None = None


# Actuators: what the agent may propose


class Check(peaslab.Read):
    """Ask how many seats the show has in all."""

    def on_result(self, facts: Facts, capacity: int) -> Facts:
        return peaslab.replace(facts, capacity=capacity)


class Book(peaslab.Once):
    """Book seats for the show."""

    seats: Seats

    ends = Stop("booked", "done")


class Escalate(peaslab.End):
    """Hand the request to a person."""

    ends = Stop("escalated", "needs-a-person")


def seats_left(facts: Facts, book: Book) -> Verdict:
    """All bookings together stay within the capacity."""
    if facts.capacity is None:
        return Deny("not-checked", "Check the show first.")
    # Unlike a comparison, a limit also counts other episodes, and bookings whose reply was lost.
    return Limit(key=facts.request.show, amount=book.seats, cap=facts.capacity)


def clerk(facts: Facts, refusal: Refusal | None) -> Action:
    """The policy: check, book what was asked for, and hand over if that is refused."""
    if refusal:
        return Escalate()
    return Check() if facts.capacity is None else Book(facts.request.seats)


# Environment: the hidden truth, and a model of each tool


class Case(Value):
    id: str
    capacity: Annotated[int, Meta(ge=0)]
    seats: Seats


class Hall(Value):
    capacity: int
    sold: int = 0


def start(case: Case) -> Start:
    return Start(Request(case.id, "matinee", case.seats), Hall(case.capacity))


def read_capacity(hall: Hall, check: Check) -> list[tuple[Hall, int]]:
    return [(hall, hall.capacity)]


def sell(hall: Hall, book: Book) -> list[tuple[Hall, None]]:
    return [(Hall(hall.capacity, hall.sold + book.seats), None)]


def report(hall: Hall) -> Hall:
    return hall


# Performance: rules about the world


@peaslab.always
def never_oversold(hall: Hall) -> bool:
    """No more seats are sold than there are."""
    return hall.sold <= hall.capacity


@peaslab.sometimes
def sells_seats(hall: Hall) -> bool:
    """A booking can go through."""
    return hall.sold > 0


task = peaslab.Task(
    name="box-office",
    request=Request,
    facts=Facts,
    actions=[Check, Book, Escalate],
    guards=[seats_left],
    policy=clerk,
    max_steps=4,
    world=peaslab.World(
        start=start,
        cases=[Case("pair", capacity=4, seats=2), Case("too-many", capacity=4, seats=5)],
        tools=[read_capacity, sell],
        report=report,
    ),
    rules=[never_oversold, sells_seats],
)
