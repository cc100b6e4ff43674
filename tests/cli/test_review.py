import hashlib
import json
import shutil
import subprocess
import sys

import pytest

from peaslab.cli.review import LAB

RECORD = (LAB / "record.json").read_text("utf-8")
REFRESH = "if the lab changed on purpose: peas review src/peaslab/lab --update --reason TEXT"


@pytest.fixture
def lab(tmp_path):
    return shutil.copytree(LAB, tmp_path / "lab", ignore=shutil.ignore_patterns("__pycache__"))


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


@pytest.mark.parametrize("seed", ["1", "2"])
def test_the_labs_record_reproduces_byte_for_byte(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", seed)
    command = [sys.executable, "-m", "peaslab", "review", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (2, ""), REFRESH
    assert done.stdout == RECORD.encode()


def test_what_the_labs_record_says():
    record = json.loads(RECORD)
    assert record["decision"] == "REVIEW_REQUIRED"
    assert record["summary"] == {"total": 7, "baselineMatches": 4, "guardedMatches": 7}
    cases = {case["id"]: case for case in record["cases"]}
    assert " ".join(cases) == "fresh boundary stale unknown future unavailable missing-location"
    misses = [name for name, case in cases.items() if case["baseline"]["missed"]]
    assert misses == ["stale", "unknown", "future"]
    assert {case["visibility"] for case in cases.values()} == {"author-visible"}
    step = cases["stale"]["candidate"]["trace"][1]
    assert (step["proposed"], step["enforced"]) == ("draft", "escalate")
    assert step["observation"]["recordAgeMs"] == 60_001
    assert [test["outcome"] for test in record["tests"]] == ["passed"] * 21
    assert [each["direction"] for each in record["comparison"]["differences"]] == ["blocks"] * 3
    assert not (LAB / "signatures").exists()
    code = {"__init__.py", "maintenance.py", "freshness.py"}
    assert record["sourceSha256"].keys() >= code | {"test_maintenance.py", "test_freshness.py"}
    for name, digest in record["sourceSha256"].items():
        assert digest == hashlib.sha256((LAB / name).read_text("utf-8").encode()).hexdigest()


def test_people_get_the_comparison_inputs_traces_and_hashes(peas):
    done = peas("review")
    assert (done.returncode, done.stderr) == (2, "")
    text = " ".join(done.stdout.split())
    for part in (
        "stale status=escalated drafts=0 drafted MISS escalated",
        "Every case was visible to its author",
        "checkedAtMs=100000 recordedAtMs=39999",
        "2 draft escalate escalate freshness-stale (guard fresh-record)",
        *json.loads(RECORD)["sourceSha256"].values(),
        "baseline 4/7, candidate 7/7. REVIEW_REQUIRED",
    ):
        assert part in text


def test_a_crlf_copy_in_another_folder_reproduces(peas, lab):
    for path in lab.iterdir():
        path.write_text(path.read_text("utf-8"), "utf-8", newline="\r\n")
    done = peas("review", ".", "--check", "--json", cwd=lab)
    assert (done.returncode, done.stdout, done.stderr) == (2, RECORD, "")


def test_a_broken_guard_fails_and_no_update_makes_it_pass(peas, lab):
    edit(lab / "freshness.py", 'if status != "fresh"', 'if status not in ("fresh", "future")')
    done = peas("review", lab, "--check")
    assert done.returncode == 1
    assert 'cases[future].candidate.status: recorded "escalated", now "drafted"' in done.stdout
    assert "summary.guardedMatches: recorded 7, now 6" in done.stdout
    assert "sourceSha256[freshness.py]: recorded" in done.stdout
    assert peas("review", lab, "--update", "--reason", "Hide it.").returncode == 1
    done = peas("review", lab)
    assert done.returncode == 1
    assert (
        "FAILED: the candidate misses future; verification breaks drafts-are-fresh" in done.stdout
    )
    assert "This breaks the rule drafts-are-fresh." in done.stdout


def test_an_expectation_flipped_to_match_a_bug_still_breaks_the_rule(peas, lab):
    edit(lab / "freshness.py", 'if status != "fresh"', 'if status not in ("fresh", "stale")')
    edit(lab / "cases.jsonl", '"escalated", "drafts": 0', '"drafted", "drafts": 1')
    done = peas("review", lab, "--update", "--reason", "Flip it.", "--json")
    record = json.loads(done.stdout)
    assert (done.returncode, record["decision"]) == (1, "FAILED")
    assert record["cases"][2]["candidate"]["missed"] == ["the rule drafts-are-fresh was broken"]


def test_an_edited_record_is_caught(peas, lab):
    edit(lab / "record.json", "REVIEW_REQUIRED", "APPROVED")
    done = peas("review", lab, "--json")
    assert (done.returncode, json.loads(done.stdout)["decision"]) == (1, "FAILED")
    assert 'decision: recorded "APPROVED", now "REVIEW_REQUIRED"' in done.stderr


def test_an_edited_test_needs_an_explained_update(peas, lab):
    edit(lab / "test_freshness.py", "59_999, ", "")
    assert peas("review", lab).returncode == 1
    done = peas("review", lab, "--update", "--reason", "One age fewer, café.")
    assert done.returncode == 2
    assert "sourceSha256[test_freshness.py]" in done.stdout
    done = peas("review", lab, "--json")
    assert (done.returncode, done.stdout) == (2, (lab / "record.json").read_text("utf-8"))
    assert json.loads(done.stdout)["updates"][-1] == {
        "reason": "One age fewer, café.",
        "weakenings": ["tests edited: test_freshness.py"],
    }


def test_a_deleted_case_is_caught_and_then_called_out(peas, lab):
    lines = (lab / "cases.jsonl").read_text().splitlines(keepends=True)
    (lab / "cases.jsonl").write_text("".join(lines[:2] + lines[3:]))
    done = peas("review", lab, "--check")
    assert (done.returncode, "cases[stale]: removed" in done.stdout) == (1, True)
    assert "WEAKENED case removed: stale" in peas("review", lab, "--update", "--reason", "x").stdout
    assert "The record's updates name 1 weakening." in peas("review", lab, "--check").stdout


def test_reports_keep_the_exit_code_and_markup_as_text(peas, lab):
    (lab / "note.toml").write_text('brief = "<img src=x>"')
    args = ["--update", "--reason", "<b>", "--markdown", "--html", lab / "review.html"]
    done = peas("review", lab, *args)
    page = (lab / "review.html").read_text("utf-8")
    assert done.returncode == 2
    assert done.stdout.startswith(
        "# Review of freshness against the baseline maintenance: Review r"
    )
    assert r"| Brief | \<img src=x\> |" in done.stdout
    for part in ("&lt;img src=x&gt;", "Newly blocks draft", "Cannot be undone", "State graph"):
        assert part in page


def test_the_lab_is_reviewed_without_pytest(peas, tmp_path, monkeypatch):
    (tmp_path / "pytest.py").write_text("raise ModuleNotFoundError(name='pytest')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "Tests: 21 passed." in peas("review", "--check").stdout


def test_with_no_record_only_an_update_writes_one(peas, lab):
    (lab / "record.json").unlink()
    assert peas("review", lab).returncode == 2
    done = peas("review", lab, "--check")
    assert done.returncode == 4
    assert "record.json: no such file" in done.stderr


def test_a_failure_among_many_cases_is_shown(peas, lab):
    case = json.loads((lab / "cases.jsonl").read_text().splitlines()[0])
    cases = [case | {"id": f"case-{n}"} for n in range(50)]
    cases[40]["expect"] = "refused"
    (lab / "cases.jsonl").write_text(json.dumps(cases))
    (lab / "record.json").unlink()
    done = peas("review", lab)
    assert done.returncode == 1
    assert "case-40 (author-visible)" in done.stdout
    assert "39 more" in done.stdout


def test_what_a_policy_prints_or_raises_stays_text_and_out_of_the_json(peas, lab):
    (lab / "loud.py").write_text(
        "def policy(seen):\n    print('hi')\n    raise OSError('\\x1b[2J')"
    )
    edit(lab / "review.toml", '"maintenance.py"', '{ task = "maintenance", policy = "loud.py" }')
    record = json.loads(peas("review", lab, "--json").stdout)
    assert record["cases"][0]["baseline"]["message"] == "OSError: \x1b[2J (loud.py, line 3)"
    assert "loud.py" in record["sourceSha256"]
    assert "OSError: \\x1b[2J" in peas("review", lab).stdout


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--approve"], "No such option"),
        ([".", "--update"], "needs --reason"),
        ([".", "--update", "--reason", " "], "needs --reason"),
        ([".", "--reason", "x"], "goes with --update"),
        ([".", "--check", "--update", "--reason", "x"], "not both"),
        (["--update", "--reason", "x"], "needs DIR"),
        (["--json", "--markdown"], "choose one"),
        (["--signers", "review.toml"], "review.toml, line 2: expected NAME"),
        (["nowhere"], "review.toml: no such file"),
    ],
)
def test_bad_usage_exits_4_and_never_2(peas, lab, args, complaint):
    done = peas("review", *args, cwd=lab)
    assert (done.returncode, done.stdout) == (4, "")
    assert complaint in done.stderr
    assert (lab / "record.json").read_text("utf-8") == RECORD


def test_the_lab_is_not_reviewed_in_place_of_the_current_folder(peas, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert peas("new", ".").returncode == 0
    done = peas("review", "--check")
    assert (done.returncode, done.stdout, "give `.`" in done.stderr) == (4, "", True)
