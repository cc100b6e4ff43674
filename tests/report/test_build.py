import jinja2
import msgspec
import pytest

from peaslab import replace, simulate, verify
from peaslab.core.values import to_json
from peaslab.report import Batch, Document, environment, to_html, to_markdown, verified
from peaslab.verification.graph import state_graph


def run(task, limit, kinds):
    """A case for each letter: it passes, fails or ends in an error."""
    batch = Batch(task, limit)
    for n, kind in enumerate(kinds):
        case = {"id": f"{kind}{n}", "budget": 100}
        result = simulate(task, case, (lambda job: 1 / 0) if kind == "e" else None)
        batch.add(case, result, {"status": "never"} if kind == "f" else {}, kind == "e")
    return batch.document()


def test_a_full_batch_keeps_failures_then_errors_and_counts_all(budget):
    document = run(budget, 4, "pppppfepfp")
    assert [row.id for row in document.episodes] == ["p0", "f5", "e6", "f8"]
    assert document.verdict.text == "2 of 10 cases failed"
    for text in (to_html(document), to_markdown(document)):
        assert "keeps 4 traces, failures first" in text
        assert "the other 6 cases, of which 0 failed" in text
        assert "8 of 10" in text


def test_failures_beyond_the_limit_are_counted(budget):
    text = to_markdown(run(budget, 2, "pefffff"))
    assert "Failed: **5**" in text
    assert "the other 5 cases, of which 3 failed" in text


@pytest.mark.parametrize(("kinds", "tone"), [("pp", "plain"), ("pe", "warn"), ("ef", "bad")])
def test_a_batch_is_not_green_for_nothing(budget, kinds, tone):
    assert run(budget, 9, kinds).verdict.tone == tone


def test_an_unfinished_search_proves_nothing(refunds):
    document = verified(refunds, verify(refunds, max_states=5))
    assert (document.verdict.tone, document.graph) == ("warn", None)
    assert "Nothing is proven" in to_html(document)


def test_a_rule_that_no_run_meets_is_named(refunds):
    page = to_html(verified(refunds, verify(refunds, lambda facts: "escalate")))
    assert "No run meets the rule large-refund-is-paid." in page


def test_a_document_survives_json(everything):
    stored = msgspec.json.decode(msgspec.json.encode(everything), type=Document)
    assert to_json(stored) == to_json(everything)
    assert to_markdown(stored) == to_markdown(everything)
    assert to_html(stored) == to_html(everything)


def test_another_page_can_use_the_look(everything):
    source = """{% extends "base.html" %}{% import "macros.html" as ui %}
    {% block title %}{{ name }}{% endblock %}
    {% block content %}{{ ui.timeline(t) }}{% endblock %}"""
    template = environment(jinja2.DictLoader({"mine.html": source})).get_template("mine.html")
    page = template.render(name="<b>", t=everything.episodes[0].result.trace)
    assert "<title>&lt;b&gt;</title>" in page
    assert "<dt>Enforced<dd><code>lookup(order=&#34;A-1&#34;)" in page


@pytest.mark.parametrize(
    "options",
    [{}, {"without": "within-budget"}, {"faults": "none", "episodes": 2}, {"faults": "lost"}],
)
def test_the_graph_is_the_search(budget, options):
    found = verify(budget, **options)
    graph = state_graph(budget, found)
    assert len(graph.nodes) == found.states
    pairs = {(edge.source, edge.target) for edge in graph.edges}
    assert all(n.parent is None or (n.parent, at) in pairs for at, n in enumerate(graph.nodes))
    assert [bool(node.broken) for node in graph.nodes] == [node.world < 0 for node in graph.nodes]
    assert any(node.broken for node in graph.nodes) == (not found)


def test_the_graph_of_one_policy(budget):
    task = replace(budget, max_steps=1)
    graph = state_graph(task, verify(task, task.policy, faults="none"), task.policy)
    assert [(node.label, node.world) for node in graph.nodes] == [
        ("job-1", 100),
        ("pay(amount=60), reply", 40),
    ]


def test_a_large_search_has_no_graph(refunds):
    assert state_graph(refunds, verify(refunds)) is None
