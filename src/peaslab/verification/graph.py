"""The states and transitions of a small search, as plain data with sensitive values hidden."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from peaslab.core.errors import InputError
from peaslab.core.sensitive import Secrets
from peaslab.core.task import Task
from peaslab.core.trace import phrase
from peaslab.core.values import Value, convert
from peaslab.simulation.run import Policy
from peaslab.verification.moves import Event
from peaslab.verification.scope import Scope
from peaslab.verification.search import Budget, Search, explore
from peaslab.verification.space import BITS, CLOCK, MASK, SEATS
from peaslab.verification.verdict import MAX_MEMORY_MIB, Verification

MAX_NODES = 200


class Node(Value):
    parent: int | None
    """The state before this one on a shortest run. None for a start."""
    label: str
    """What happened on the way from there, or the cases that start here."""
    phases: tuple[str, ...]
    """One for each episode."""
    world: Any
    ms: int
    broken: tuple[str, ...]


class Edge(Value):
    source: int
    target: int
    label: str


class Graph(Value):
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    """One for each pair of different states, however many moves lead from one to the other."""


def state_graph(task: Task, found: Verification, policy: Policy | None = None) -> Graph | None:
    """Repeats the search behind `found`, unless it was large, unfinished or fuzzed."""
    bounds = found.bounds
    if found.states > MAX_NODES or found.verdict == "inconclusive" or bounds.fuzzed:
        return None
    for guard in bounds.without:
        task = task.without(guard)
    unchecked = {rule.function for rule in task.plan.always if rule.name not in bounds.rules}
    task = replace(task, rules=[rule for rule in task.rules if rule.check not in unchecked])
    scope = Scope(task, policy, bounds.faults, bounds.episodes)
    search, stopped = explore(scope, Budget(MAX_NODES, None, MAX_MEMORY_MIB))
    return None if stopped else _graph(search)


def typed_args(task: Task, event: Event) -> Any:
    """A proposal's arguments as their action, which knows what is sensitive. None if malformed."""
    if actuator := task.plan.by_name.get(event.name):
        with suppress(InputError):
            return convert({} if event.args is None else event.args, actuator.type)
    return None


def _graph(search: Search) -> Graph:
    space, states = search.space, search.states
    scope, worlds, seats = space.scope, space.worlds.values, space.seats.values
    secrets = Secrets(scope.world.cases, scope.world.samples, worlds, seats, space.results.values)
    numbers = {state: number for number, state in enumerate(search.seen)}

    labels: dict[tuple[int, int], str] = {}
    # A search that meets a broken rule stops while it expands the parent of its last state.
    for at in range(search.parents[-1] + 1 if search.broken else len(states)):
        for index, move, after, _ in search.successors(at):
            pair = numbers[states[at]], numbers.get(after, -1)
            if after in numbers and after != states[at] and pair not in labels:
                events = space.events(states[at], index, move, after & MASK)
                lane = f"{chr(ord('A') + index)}: " if scope.episodes > 1 and index >= 0 else ""
                labels[pair] = lane + _label(scope.task, events, secrets)

    nodes: dict[int, Node] = {}
    for state, at in zip(states, search.parents, strict=True):
        if state in nodes:
            continue
        if at < 0:
            parent, label = None, ", ".join(secrets.hide(case.id) for case in search.starts[~at])
        else:
            parent = numbers[states[at]]
            label = labels[parent, numbers[state]]
        seated = [seats[state >> SEATS + index * BITS & MASK] for index in range(scope.episodes)]
        nodes[state] = Node(
            parent,
            label,
            tuple(seat.episode.phase for seat in seated),
            secrets.hide(worlds[state & MASK]),
            space.clocks.values[state >> CLOCK & MASK][1],
            tuple(search.broken) if state == states[-1] else (),
        )
    return Graph(tuple(nodes.values()), tuple(Edge(*pair, text) for pair, text in labels.items()))


def _label(task: Task, events: Iterable[Event], secrets: Secrets) -> str:
    words = []
    for event in events:
        if event.kind == "propose":
            args = typed_args(task, event)
            malformed = "malformed " if args is None else ""
            words.append(malformed + phrase(secrets.hide(event.name), secrets.hide(args)))
        elif event.kind == "say":
            words.append(f"user: {secrets.hide(event.name)}")
        elif event.kind == "time":
            words.append(f"time +{event.ms:,} ms")
        else:
            words.append(event.name or event.kind)
    return ", ".join(words) or "no proposal"
