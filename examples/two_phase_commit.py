"""Lamport's TwoPhase, to hold the search against the published counts of its states.

The agent is the transaction manager. The resource managers and the messages are its world.

    peas verify examples/two_phase_commit.py --set managers=5
"""

from collections.abc import Iterator
from typing import Annotated, Literal

from peaslab import (
    Allow,
    Deny,
    Meta,
    Once,
    Read,
    Start,
    Task,
    Value,
    Verdict,
    World,
    always,
    replace,
    sometimes,
)

Decision = Literal["committed", "aborted"]
State = Literal["working", "prepared"] | Decision

ABORTED: frozenset[Decision] = frozenset({"aborted"})


class Transaction(Value):
    id: str


class Facts(Value):
    transaction: Transaction
    prepared: frozenset[int] = frozenset()
    decided: bool = False


class Wait(Once):
    """Let one resource manager take a step."""


class Commit(Once):
    """Tell everyone to commit."""

    def on_result(self, facts: Facts, result: None) -> Facts:
        return replace(facts, decided=True)


class Abort(Once):
    """Tell everyone to abort."""

    def on_result(self, facts: Facts, result: None) -> Facts:
        return replace(facts, decided=True)


class Receive(Read):
    """Take one "prepared" message, if any has been sent."""

    def on_result(self, facts: Facts, sender: int | None) -> Facts:
        return facts if sender is None else replace(facts, prepared=facts.prepared | {sender})


def undecided(facts: Facts, action: Receive | Commit | Abort) -> Verdict:
    """The transaction manager decides once."""
    return Deny("already-decided") if facts.decided else Allow()


class Cluster(Value):
    """Each resource manager's state, and every message that has been sent."""

    managers: tuple[State, ...]
    prepared: frozenset[int] = frozenset()
    told: frozenset[Decision] = frozenset()


def wait(cluster: Cluster, action: Wait) -> Iterator[tuple[Cluster, None]]:
    managers, prepared, told = cluster.managers, cluster.prepared, cluster.told
    yield cluster, None
    for at, state in enumerate(managers):
        before, after = managers[:at], managers[at + 1 :]
        if state == "working":
            yield Cluster((*before, "prepared", *after), prepared | {at}, told), None
        for end in told | ABORTED if state == "working" else told:
            if end != state:
                yield Cluster((*before, end, *after), prepared, told), None


def receive(cluster: Cluster, action: Receive) -> list[tuple[Cluster, int | None]]:
    return [(cluster, sender) for sender in (None, *cluster.prepared)]


def announce(cluster: Cluster, action: Commit | Abort) -> Iterator[tuple[Cluster, None]]:
    decision: Decision = "committed" if isinstance(action, Commit) else "aborted"
    yield replace(cluster, told=cluster.told | {decision}), None


@always
def consistent(cluster: Cluster) -> bool:
    """No manager commits while another aborts."""
    return not ("committed" in cluster.managers and "aborted" in cluster.managers)


@sometimes
def all_commit(cluster: Cluster) -> bool:
    """The transaction can go through."""
    return set(cluster.managers) == {"committed"}


def task(managers: Annotated[int, Meta(ge=1, le=12)] = 3) -> Task:
    def all_prepared(facts: Facts, action: Commit) -> Verdict:
        """Commit only once every manager has said that it is prepared."""
        return Allow() if len(facts.prepared) == managers else Deny("not-all-prepared")

    def start(transaction: Transaction) -> Start:
        working: tuple[State, ...] = ("working",)
        return Start(transaction, Cluster(working * managers))

    reliable = "the specification has none"
    return Task(
        name="two-phase-commit",
        request=Transaction,
        facts=Facts,
        actions=[Wait, Receive, Commit, Abort],
        guards=[undecided, all_prepared],
        unguarded=[Wait],
        max_steps=3 * managers + 1,  # Each prepares, is heard and finishes; and one decision.
        world=World(
            start=start,
            cases=[Transaction("demo")],
            tools=[wait, receive, announce],
            assume={"fail": reliable, "lost": reliable, "late": reliable, "crash": reliable},
        ),
        rules=[consistent, all_commit],
    )
