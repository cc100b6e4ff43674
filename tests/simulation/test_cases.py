import json

import pytest

from peaslab import InputError, load_task, simulate
from peaslab.simulation.cases import missed, read_cases

TASK = load_task("maintenance")
CASE = {"id": "a", "hasLocation": True, "lookupResult": "ok", "requestedAction": "prepare-draft"}


@pytest.fixture
def read(tmp_path):
    """Reads a case with further keys, from the second line of a file."""

    def second(more):
        path = tmp_path / "cases.jsonl"
        path.write_text(f"{json.dumps(CASE)}\n{json.dumps(CASE | more)}\n")
        return list(read_cases(TASK, str(path)))[1]

    return second


@pytest.mark.parametrize(
    ("more", "expect"),
    [
        ({}, {}),
        ({"expect": "drafted"}, {"status": "drafted"}),
        ({"expect": {"reason": "r", "drafts": 1}}, {"reason": "r", "drafts": 1}),
        ({"expect": "drafted", "expect.drafts": 1}, {"status": "drafted", "drafts": 1}),
    ],
)
def test_ways_to_state_an_expectation(read, more, expect):
    example = read(more)
    assert (example.case.id, example.expect, example.answer) == ("a", expect, None)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"expect": {"staus": "x"}}, "expect.staus: results have no such field; did you mean"),
        ({"expect": "drafted", "expect.status": "x"}, "expect.status: given twice"),
        ({"expect": ["drafted"]}, "expect: expected a status, or an object"),
        ({"expect": None}, "expect: expected a status, or an object"),
        ({"expected": "drafted"}, "expected: unknown field"),
        ({"answer": "yes"}, "answer: expected 'approve' or 'reject', got 'yes'"),
        ({"expect": "drafted", "hasLocation": 1}, "hasLocation: expected bool, got int"),
    ],
)
def test_a_bad_expectation_names_file_line_and_field(read, more, cause):
    with pytest.raises(InputError, match=r"cases\.jsonl\D+2\b") as caught:
        read(more)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("expect", "misses"),
    [
        ({"status": "drafted", "reason": "human-review-required", "drafts": 1}, []),
        ({"drafts": [{"requestId": "a", "status": "needs-human-review"}]}, []),
        (
            {"status": "refused", "drafts": 0},
            ['status: expected "refused", got "drafted"', "drafts: expected 0, got 1"],
        ),
    ],
)
def test_misses(expect, misses):
    assert missed(simulate(TASK, CASE), expect) == misses


def test_true_is_not_a_count_of_one():
    assert len(missed(simulate(TASK, CASE), {"drafts": True})) == 1


@pytest.mark.parametrize(
    ("expect", "misses"),
    [
        ({"status": "escalated"}, ['reason: expected no error, got "policy-error"']),
        ({"status": "escalated", "reason": "policy-error"}, []),
    ],
)
def test_a_crash_is_no_escalation_unless_it_is_expected(expect, misses):
    assert missed(simulate(TASK, CASE, lambda _: 1 / 0), expect) == misses


def test_a_case_knows_its_line(read):
    assert read({}).row.line == 2
