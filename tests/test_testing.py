import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from peaslab import InputError, load_task, replace
from peaslab.testing import Example, assert_case, assert_holds, each_case

ROOT = Path(__file__).parents[1]
BUDGET = load_task(ROOT / "examples" / "budget.py")
REFUNDS = load_task(ROOT / "examples" / "refunds")
JOB = {"id": "job", "budget": 100}


def failure(check, *args, **options):
    with pytest.raises(pytest.fail.Exception) as caught:
        check(*args, **options)
    return str(caught.value)


@each_case(REFUNDS, ROOT / "examples" / "refunds" / "cases.csv")
def test_each_case_is_a_test_under_its_own_id(case, request):
    assert request.node.name.endswith(f"[{case.case.id}]")
    assert assert_case(REFUNDS, case).status == case.expect["status"]


def test_files_are_taken_in_order(tmp_path):
    (tmp_path / "a.csv").write_text("id,budget\nfirst,1\nsecond,2\n")
    (tmp_path / "b.json").write_text('{"id": "third", "budget": 3}')
    mark = each_case(BUDGET, tmp_path / "a.csv", str(tmp_path / "b.json"))
    assert mark.kwargs["ids"] == ["first", "second", "third"]


@pytest.mark.parametrize(
    ("text", "cause"), [("id,budget\n", "no rows"), ("id,budget\na,lots\n", "line 2: budget")]
)
def test_a_bad_or_empty_file_is_an_error_and_not_a_skip(tmp_path, text, cause):
    (tmp_path / "cases.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        each_case(BUDGET, tmp_path / "cases.csv")


def test_a_miss_reads_as_peas_run_prints_it(peas, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    line = '{"id": "job", "budget": 100, "expect": "paid"}'
    printed = peas("run", ROOT / "examples" / "budget.py", "-", input=line).stdout
    assert 'FAILED status: expected "paid"' in printed
    assert failure(assert_case, BUDGET, Example(JOB, {"status": "paid"})) == printed.rstrip()


def test_a_broken_rule_fails_with_no_expectation():
    text = failure(assert_case, BUDGET.without("within-budget"), Example(JOB))
    assert "FAILED the rule never-overdrawn was broken" in text


def test_a_crash_passes_only_if_the_case_expects_it():
    def crash(job):
        raise ValueError("\x1b[2J")

    text = failure(assert_case, BUDGET, Example(JOB, {"status": "escalated"}), crash)
    assert 'FAILED reason: expected no error, got "policy-error"' in text
    assert "ended in a policy-error" in failure(assert_case, BUDGET, Example(JOB), crash)
    assert "ValueError" in text
    assert "\x1b" not in text
    assert_case(BUDGET, Example(JOB, {"reason": "policy-error"}), crash)


def test_writes_can_be_made_to_fail():
    assert assert_case(BUDGET, Example(JOB), fail_write=True).world == 100


def test_a_violation_reads_as_peas_verify_prints_it(peas, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    text = failure(assert_holds, load_task("freshness"), faults="all")
    assert text.startswith("freshness: violated")
    assert peas("verify", "freshness", "--faults", "all").stdout.startswith(text)


def test_a_search_cut_short_fails():
    assert assert_holds(BUDGET).verdict == "holds"
    assert "budget: inconclusive" in failure(assert_holds, BUDGET, max_states=2)


def test_a_given_policy_is_the_one_checked():
    unguarded = replace(BUDGET.without("within-budget"), max_steps=1)
    assert_holds(unguarded, BUDGET.policy)
    assert "violated" in failure(assert_holds, unguarded)


@pytest.fixture(scope="module")
def reviewed(peas, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviewed")
    assert peas("new", folder).returncode == 0
    config = folder / "review.toml"
    config.write_text(
        'candidate = "task.py"\ncases = [{ file = "cases.csv", visibility = "author-visible" }]\n'
    )
    assert peas("review", folder, "--update", "--reason", "The first.").returncode == 2
    return folder


@pytest.mark.parametrize(
    ("file", "addition", "code"),
    [
        ("notes.txt", "Nothing depends on this.", 0),
        ("task.py", "# An edit that the record lacks.", 1),
        ("review.toml", "not TOML", 4),
        ("test_more.py", "def test_fails(): assert False", 1),
        ("test_more.py", "import nothing_of_this_name", 2),  # This 2 is pytest's own.
    ],
)
def test_the_ci_recipe_forgives_only_a_pending_review(reviewed, tmp_path, file, addition, code):
    page = (ROOT / "docs" / "testing.md").read_text("utf-8")
    [recipe] = re.findall(r"```sh file=ci\.sh\n(.*?)```", page, re.S)
    folder = shutil.copytree(reviewed, tmp_path / "copy")
    with (folder / file).open("a") as edited:
        print(addition, file=edited)
    env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(["sh", "-c", recipe], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    assert ("waits for a reviewer" in done.stdout) == (code == 0)
