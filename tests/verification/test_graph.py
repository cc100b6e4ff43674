"""The picture of a small search."""

from peaslab import Deny, Once, Sensitive, always, replace, verify
from peaslab.verification.graph import state_graph


class Do(Once):
    pass


def never(facts, action: Do):
    return Deny("no")


@always
def untouched(done):
    return not done


@always
def at_most_once(done):
    return len(done) <= 1


def test_the_graph_repeats_the_search_with_the_same_guards_and_rules(task_of):
    task = replace(task_of(Do, guards=[never], steps=3), rules=[untouched, at_most_once])
    graph = state_graph(task, verify(task, faults="none", without="never", rules="at-most-once"))
    assert [(node.parent, node.label, node.broken) for node in graph.nodes] == [
        (None, "only", ()),
        (0, "do, reply", ()),
        (1, "do, reply", ("at-most-once",)),
    ]
    assert [(edge.source, edge.target) for edge in graph.edges] == [(0, 1), (1, 2)]


def test_the_graph_says_who_moved_and_what_else_happened(task_of):
    def wipe(done, now):
        yield "wiped"

    def idle(world, action):
        yield world, None

    task = task_of(Do, model=idle, changes=[wipe], waits=[1500])
    graph = state_graph(task, verify(task, faults="time,change", episodes=2))
    first = {e.label: graph.nodes[e.target] for e in graph.edges if e.source == 0}
    assert {label: (node.phases, node.ms) for label, node in first.items()} == {
        "A: do": (("calling", "ready"), 0),
        "B: do": (("ready", "calling"), 0),
        "time +1,500 ms": (("ready", "ready"), 1500),
        "wipe": (("ready", "ready"), 0),
    }


def test_the_graph_hides_sensitive_arguments(task_of):
    class Charge(Once):
        card: Sensitive[str]

    task = task_of(Charge, samples=[Charge("4111-1111-1111-1111")])
    drawn = repr(state_graph(task, verify(task, faults="none")))
    assert "charge(card=" in drawn
    assert "4111" not in drawn


def test_an_unfinished_or_fuzzed_search_has_no_graph(task_of):
    task = task_of(Do, steps=3)
    found = verify(task, faults="none")
    assert state_graph(task, found)
    assert state_graph(task, verify(task, faults="none", max_states=1)) is None
    assert state_graph(task, replace(found, bounds=replace(found.bounds, fuzzed=5))) is None
