import pytest

from peaslab import InputError
from peaslab.evidence.build import build_record
from peaslab.evidence.config import read_config
from peaslab.evidence.record import Summary, digest
from peaslab.evidence.stored import read_stored, store


def build(folder, more=""):
    path = folder / "review.toml"
    path.write_text(path.read_text() + more)
    return build_record(read_config(folder))


def test_a_review_needs_no_baseline(folder):
    record = build(folder)
    assert (record.decision, record.summary) == ("REVIEW_REQUIRED", Summary(2, None, 2))
    assert [case.candidate.report for case in record.cases] == [{"paid": 60}, {"paid": 0}]
    assert folder.name.encode() not in record.encode()


def test_a_baseline_may_be_the_same_task_with_other_parameters(folder):
    record = build(folder, 'baseline = { task = "pay.py:task", set = { amount = 200 } }')
    assert (record.decision, record.summary) == ("REVIEW_REQUIRED", Summary(2, 1, 2))
    assert record.cases[0].baseline.missed == ("paid: expected 60, got 0",)


def test_each_case_keeps_the_visibility_of_its_file(folder):
    (folder / "later.json").write_text('{"id": "edge", "budget": 60, "expect": "refused"}')
    path = folder / "review.toml"
    more = '}, { file = "later.json", visibility = "held-out" }]'
    path.write_text(path.read_text().replace("}]", more))
    record = build(folder)
    assert [case.visibility for case in record.cases] == [*["author-visible"] * 2, "held-out"]
    assert (record.decision, record.summary.guarded_matches) == ("FAILED", 2)


def test_a_pattern_that_covers_the_record_still_reproduces(folder):
    store(folder, build(folder, 'sources = ["*.*"]'))
    assert read_stored(folder).differences(build(folder)) == []


def test_sensitive_fields_and_their_copies_stay_out(folder):
    (folder / "cases.csv").write_text("id,budget,card,expect\npoor,50,visa-4111,refused\n")
    record = build(folder)
    assert record.cases[0].candidate.reason == "card [sensitive] is short"
    assert b"4111" not in record.encode()


@pytest.mark.parametrize(
    ("rows", "more", "complaint"),
    [
        ("a,1,refused\na,2,refused", "", "cases.csv: id: 'a' is already a case"),
        ("a,1,refused\nb,2,", "", "cases.csv, case 'b': expect: missing"),
        ("a,1,refused\nb,lots,refused", "", "cases.csv, line 3: budget"),
        ("a,1,refused", 'baseline = "maintenance"', "for the baseline: hasLocation: missing"),
    ],
)
def test_a_bad_case_is_named(folder, rows, more, complaint):
    (folder / "cases.csv").write_text(f"id,budget,expect\n{rows}\n")
    with pytest.raises(InputError, match=complaint):
        build(folder, more)


@pytest.mark.parametrize(("start", "same"), [(b"text", True), (b"\0binary", False)])
def test_line_endings_count_in_binary_files_only(tmp_path, start, same):
    (tmp_path / "lf").write_bytes(start + b"\n")
    (tmp_path / "crlf").write_bytes(start + b"\r\n")
    assert (digest(tmp_path / "lf") == digest(tmp_path / "crlf")) is same
