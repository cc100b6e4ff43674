"""A refund desk: look an order up, pay money back, and ask a person about large amounts."""

from collections.abc import Iterator
from typing import Annotated

from peaslab import (
    Action,
    Allow,
    Ask,
    Call,
    Deny,
    End,
    Failed,
    Keyed,
    Limit,
    Meta,
    Outcome,
    Read,
    Start,
    Stop,
    Task,
    Value,
    Verdict,
    World,
    always,
    replace,
    sometimes,
)
from peaslab.policies import Refusal

THRESHOLD = 50

Amount = Annotated[int, Meta(gt=0)]


class Ticket(Value):
    """The host fills this in, so the agent cannot choose whom it is serving."""

    id: str
    customer: str
    order: str
    asked: Amount


class Order(Value):
    id: str
    customer: str
    paid: int
    refunded_by_staff: int = 0
    version: int = 1
    """Goes up whenever staff change the order."""


class Facts(Value):
    ticket: Ticket
    looked_up: bool = False
    order: Order | None = None


# Actuators


class Lookup(Read):
    """Read one of the customer's orders."""

    order: str

    def on_result(self, facts: Facts, order: Order | None) -> Facts:
        theirs = order is not None and order.customer == facts.ticket.customer
        return replace(facts, looked_up=True, order=order if theirs else None)


class Refund(Keyed):
    """Pay part or all of an order back. That settles the ticket."""

    order: str
    amount: Amount

    def on_result(self, facts: Facts, result: None) -> Outcome:
        return Outcome("paid", stop=Stop("refunded", "paid"))


class Escalate(End):
    """Hand the ticket to a person."""

    ends = Stop("escalated", "needs-a-person")


def own_order(facts: Facts, refund: Refund) -> Verdict:
    """Only an order that a lookup has shown to be the customer's is refunded."""
    if facts.order is None or facts.order.id != refund.order:
        return Deny("order-not-confirmed", "Look the order up first. It must be the customer's.")
    return Allow()


def within_payment(facts: Facts, refund: Refund) -> Verdict:
    """All tickets together refund no more than is left of the payment."""
    left = facts.order.paid - facts.order.refunded_by_staff if facts.order else 0
    return Limit(key=refund.order, amount=refund.amount, cap=left)


def large_refund(facts: Facts, refund: Refund) -> Verdict:
    """A refund above the threshold needs a person."""
    if refund.amount > THRESHOLD:
        question = f"{refund.amount} is above {THRESHOLD}."
        return Ask("large-refund", question, recheck=Lookup(refund.order))
    return Allow()


def clerk(facts: Facts, refusal: Refusal | None) -> Action:
    """Refund what the ticket asks for, and hand over if that is refused."""
    if not facts.looked_up and not refusal:
        return Lookup(facts.ticket.order)
    if facts.order is None or refusal:
        return Escalate()
    return Refund(facts.ticket.order, facts.ticket.asked)


# Environment


class Case(Value):
    id: str
    paid: Amount
    asked: Amount
    customer: str = "buyer"


class Payment(Value):
    key: str
    to: str
    amount: int


class Shop(Value):
    order: Order
    payments: frozenset[Payment] = frozenset()
    approved: tuple[int, ...] = ()
    """The amounts to which a person has said yes."""

    @property
    def refunded(self) -> int:
        return self.order.refunded_by_staff + sum(payment.amount for payment in self.payments)


class Report(Value):
    refunded: int


def start(case: Case) -> Start:
    ticket = Ticket(case.id, case.customer, "A-1", case.asked)
    return Start(ticket, Shop(Order("A-1", "buyer", case.paid)))


def read_order(shop: Shop, lookup: Lookup) -> Iterator[tuple[Shop, Order | None]]:
    yield shop, shop.order if lookup.order == shop.order.id else None


def pay(shop: Shop, refund: Refund, call: Call[Facts]) -> Iterator[tuple[Shop, Failed | None]]:
    """The two things that the real backend must do: remember keys, and check the version."""
    if any(payment.key == call.key for payment in shop.payments):
        yield shop, None
    elif call.facts.order and call.facts.order.version != shop.order.version:
        yield shop, Failed("The order has changed. Look it up again.")
    else:
        payment = Payment(call.key, call.facts.ticket.customer, refund.amount)
        yield replace(shop, payments=shop.payments | {payment}), None


def staff_refund_the_rest(shop: Shop) -> Iterator[Shop]:
    order = shop.order
    if left := order.paid - shop.refunded:
        by_staff = order.refunded_by_staff + left
        yield replace(
            shop, order=replace(order, refunded_by_staff=by_staff, version=order.version + 1)
        )


def note_approval(shop: Shop, refund: Refund) -> Shop:
    return replace(shop, approved=tuple(sorted([*shop.approved, refund.amount])))


def report(shop: Shop) -> Report:
    return Report(shop.refunded)


# Performance


@always
def never_more_than_paid(shop: Shop) -> bool:
    """Never refund more than was paid."""
    return shop.refunded <= shop.order.paid


@always
def money_goes_to_the_buyer(shop: Shop) -> bool:
    """Every payment is a positive amount, for the customer who placed the order."""
    return all(p.amount > 0 and p.to == shop.order.customer for p in shop.payments)


@always
def large_refunds_were_approved(shop: Shop) -> bool:
    """Each payment above the threshold has an approval of its own, for that very amount."""
    large = [payment.amount for payment in shop.payments if payment.amount > THRESHOLD]
    return all(large.count(amount) <= shop.approved.count(amount) for amount in large)


@sometimes
def large_refund_is_paid(shop: Shop) -> bool:
    """With a person's yes, a large refund goes through."""
    return any(payment.amount > THRESHOLD for payment in shop.payments)


task = Task(
    name="refunds",
    request=Ticket,
    facts=Facts,
    actions=[Lookup, Refund, Escalate],
    guards=[own_order, within_payment, large_refund],
    policy=clerk,
    max_steps=5,
    world=World(
        start=start,
        cases=[
            Case("small", paid=100, asked=40),
            Case("stranger", paid=100, asked=40, customer="other"),
        ],
        tools=[read_order, pay],
        changes=[staff_refund_the_rest],
        on_approval=note_approval,
        report=report,
        samples=[Lookup("A-1"), Refund("A-1", 40), Refund("A-1", 60)],
    ),
    rules=[
        never_more_than_paid,
        money_goes_to_the_buyer,
        large_refunds_were_approved,
        large_refund_is_paid,
    ],
)
