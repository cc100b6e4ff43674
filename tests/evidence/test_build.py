import re

import pytest

from peaslab import InputError
from peaslab.evidence.document import document
from peaslab.evidence.record import Summary, content
from peaslab.report import to_markdown


def test_what_a_record_holds(recorded):
    record = recorded.done.record
    assert (record.decision, record.summary) == ("REVIEW_REQUIRED", Summary(2, None, 2))
    assert [case.candidate.report["paid"] for case in record.cases] == [60, 0]
    assert (record.verification.verdict, record.verification.bounds.episodes) == ("holds", 1)
    assert record.guards[0].violations[0].rule == "never-overdrawn"
    assert record.irreversible == ("pay",)
    assert (record.note.brief, record.note.ai.model) == ("not recorded", "not recorded")
    assert [*record.source_sha256] == ["cases.csv", "note.toml", "pay.py", "review.toml"]


def test_a_baseline_may_be_the_same_task_with_other_parameters(desk):
    desk.add("review.toml", 'baseline = { task = "pay.py:task", set = { amount = 200 } }')
    record = desk.review().record
    assert (record.decision, record.summary) == ("REVIEW_REQUIRED", Summary(2, 1, 2))
    assert record.cases[0].baseline.missed == ("paid: expected 60, got 0",)


def test_each_case_keeps_the_visibility_of_its_file(desk):
    desk.write("later.json", '{"id": "edge", "budget": 60, "expect": "refused"}')
    desk.edit("review.toml", "}]", '}, { file = "later.json", visibility = "held-out" }]')
    record = desk.review().record
    assert [case.visibility for case in record.cases] == [*["author-visible"] * 2, "held-out"]
    assert (record.decision, record.summary.guarded_matches) == ("FAILED", 2)


@pytest.mark.parametrize(("paid", "decision"), [(60, "REVIEW_REQUIRED"), (0, "FAILED")])
def test_a_reviewers_cases_decide_but_stay_out_of_the_record(recorded, tmp_path, paid, decision):
    (tmp_path / "mine.csv").write_text(f"id,budget,expect.paid\nrich,60,{paid}\n")
    done = recorded.review(cases=[tmp_path / "mine.csv"])
    assert (done.decision, done.differences) == (decision, ())
    assert [(case.id, case.visibility) for case in done.own_cases] == [("rich", "reviewer")]


def test_a_broken_rule_fails_though_every_case_matches(desk):
    desk.add("review.toml", "[verify]\nepisodes = 2")  # Each alone is within the budget.
    done = desk.update()
    assert (done.record.summary.guarded_matches, done.record.decision) == (2, "FAILED")
    assert done.why == "verification breaks never-overdrawn."


def test_a_search_that_is_cut_short_does_not_pass(desk):
    desk.add("review.toml", "[verify]\nmax_states = 1")
    assert desk.update().decision == "INCONCLUSIVE"


def test_a_message_does_not_give_the_folder_away(desk):
    desk.edit("pay.py", 'Stop("refused", "short")', 'Stop("refused", "short", __file__)')
    assert desk.review().record.cases[1].candidate.message == "./pay.py"


def test_code_that_exits_is_no_success(desk):
    desk.add("pay.py", "import os; os._exit(0)")
    with pytest.raises(InputError, match="its code ended the review"):
        desk.review()


@pytest.mark.parametrize(
    ("rows", "more", "complaint"),
    [
        ("a,1,refused\na,2,refused", "", "cases.csv, line 3: id: it is already that of the case"),
        ("a,1,refused\nb,2,", "", "cases.csv, line 3: expect: missing"),
        ("a,1,refused\nb,lots,refused", "", "cases.csv, line 3: budget"),
        ("a,1,refused", 'baseline = "maintenance"', "line 2: for the baseline: hasLocation"),
    ],
)
def test_a_bad_case_is_named(desk, rows, more, complaint):
    desk.write("cases.csv", f"id,budget,expect\n{rows}\n")
    desk.add("review.toml", more)
    with pytest.raises(InputError, match=re.escape(complaint)):
        desk.review()


@pytest.mark.parametrize(("start", "same"), [(b"text", True), (b"\0binary", False)])
def test_line_endings_count_in_binary_files_only(tmp_path, start, same):
    (tmp_path / "lf").write_bytes(start + b"\n")
    (tmp_path / "crlf").write_bytes(start + b"\r\n")
    assert (content(tmp_path / "lf") == content(tmp_path / "crlf")) is same


def test_a_comparison_that_is_cut_short_never_says_that_nothing_is_new(desk):
    desk.add("review.toml", 'baseline = "pay.py"\nverify.max_comparisons = 1')
    report = document(desk.review())
    assert "cut short" in report.verdict.detail
    assert "Nothing was found" not in to_markdown(report)
