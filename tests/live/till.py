"""A refund desk whose tickets list what to do, so that one episode can hold several writes."""

from typing import Annotated

from peaslab import (
    Allow,
    Ask,
    Deny,
    End,
    Keyed,
    Limit,
    Meta,
    Once,
    Read,
    Stop,
    Task,
    Value,
    Verdict,
    replace,
)


class Ticket(Value):
    id: str
    todo: tuple[str, ...] = ()
    """Each is "pay N" or "refund N"."""
    order: str = "A"


class Order(Value):
    id: str
    closed: bool


class Receipt(Value):
    amount: int


class Facts(Value):
    ticket: Ticket
    order: Order | None = None
    done: int = 0


class Lookup(Read):
    order: str

    def on_result(self, facts: Facts, order: Order) -> Facts:
        return replace(facts, order=order)


class Pay(Once):
    order: str
    amount: Annotated[int, Meta(gt=0)]

    def on_result(self, facts: Facts, receipt: Receipt) -> Facts:
        return replace(facts, done=facts.done + 1)


class Refund(Keyed):
    order: str
    amount: Annotated[int, Meta(gt=0)]

    def on_result(self, facts: Facts, receipt: Receipt) -> Facts:
        return replace(facts, done=facts.done + 1)


class Close(End):
    ends = Stop("closed", "done")


class GiveUp(End):
    ends = Stop("escalated", "gave-up")


def clerk(facts, refusal):
    ticket = facts.ticket
    if refusal:
        return GiveUp()
    if facts.order is None:
        return Lookup(ticket.order)
    if facts.done == len(ticket.todo):
        return Close()
    name, amount = ticket.todo[facts.done].split()
    return {"pay": Pay, "refund": Refund}[name](ticket.order, int(amount))


def stubborn(facts):
    return clerk(facts, None)


def task(
    cap: int = 100, threshold: int = 50, window_ms: int | None = None, expires_ms: int = 3_600_000
) -> Task:
    def still_open(facts: Facts, action: Pay | Refund) -> Verdict:
        return Deny("order-closed") if facts.order and facts.order.closed else Allow()

    def within_cap(facts: Facts, action: Pay | Refund) -> Verdict:
        return Limit(key=action.order, amount=action.amount, cap=cap, window_ms=window_ms)

    def large(facts: Facts, action: Pay | Refund) -> Verdict:
        if action.amount > threshold:
            return Ask("large", recheck=Lookup(action.order), expires_ms=expires_ms)
        return Allow()

    return Task(
        name="till",
        request=Ticket,
        facts=Facts,
        actions=[Lookup, Pay, Refund, Close, GiveUp],
        guards=[still_open, within_cap, large],
        policy=clerk,
    )
