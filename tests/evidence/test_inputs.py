import os
import py_compile

import pytest

from peaslab import InputError

HELPERS = """
import importlib, pathlib, sqlite3
import top
importlib.import_module("by" + "_name")
RATE = pathlib.Path("data/rate.txt").read_text()
sqlite3.connect("prices.db").close()
pathlib.Path("log.txt").write_text("a by-product")
pathlib.Path("log.txt").read_text()

def never_called():
    from lib import lazy
"""


def test_every_file_that_matters_is_found_and_no_other(desk):
    needed = ["top.py", "by_name.py", "data/rate.txt", "prices.db", "lib/__init__.py"]
    needed += ["lib/deep.py", "for_tests.py", "conftest.py"]
    for name in (*needed, "unused.py", "lib/unused.py"):
        desk.write(name, "")
    desk.write("lib/lazy.py", "from . import deep")
    desk.write("test_pay.py", "def test_it():\n    __import__('for_tests')")
    desk.add("pay.py", HELPERS)
    desk.add("review.toml", 'tests = ["test_*.py"]')
    given = {"cases.csv", "note.toml", "pay.py", "review.toml", "test_pay.py", "lib/lazy.py"}
    assert desk.update().record.source_sha256.keys() == {*needed, *given}
    assert desk.review().differences == ()
    assert not list(desk.folder.rglob("__pycache__"))


def test_an_edited_helper_is_caught_behind_stale_bytecode(desk):
    desk.write("rates.py", "AMOUNT = 60")
    desk.edit("pay.py", "def task(amount: int = 60", "import rates\ndef task(amount=rates.AMOUNT")
    desk.update()
    helper = desk.folder / "rates.py"
    py_compile.compile(helper, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    before = helper.stat()
    desk.write("rates.py", "AMOUNT = 61")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    done = desk.review()
    assert done.decision == "FAILED"
    assert "cases[rich].candidate.report.paid: recorded 60, now 61" in done.differences
    assert any(line.startswith("sourceSha256[rates.py]") for line in done.differences)


def test_a_file_outside_the_folder_is_refused_unless_it_is_declared(desk):
    (desk.folder.parent / "shared.py").touch()
    desk.update()
    desk.add("pay.py", "import sys; sys.path.append('..'); import shared")
    with pytest.raises(InputError, match=r"shared\.py, which is outside the review's folder"):
        desk.review()
    desk.add("review.toml", 'unhashed = ["*/shared.py"]')
    assert desk.update().record.updates[-1].weakenings == ("files left unhashed: */shared.py",)


def test_a_pattern_that_covers_the_record_still_reproduces(desk):
    desk.add("review.toml", 'sources = ["**/*"]')
    desk.update()
    desk.write("signatures/any.json", "")
    assert desk.review().differences == ()


def test_a_baseline_never_runs_on_the_candidates_helper(desk):
    desk.edit("pay.py", "def task(amount: int = 60", "import rates\ndef task(amount=rates.AMOUNT")
    desk.write("old/pay.py", desk.read("pay.py"))
    desk.write("rates.py", "AMOUNT = 60")
    desk.write("old/rates.py", "AMOUNT = 61")
    desk.write("test_pay.py", "import rates\ndef test_it(): assert rates.AMOUNT == 60")
    desk.add("review.toml", 'baseline = "old/pay.py"\ntests = ["test_pay.py"]')
    record = desk.review().record
    rich = record.cases[0]
    assert (rich.baseline.report["paid"], rich.candidate.report["paid"]) == (61, 60)
    assert (record.tests[0].outcome, "old/rates.py" in record.source_sha256) == ("passed", True)


def test_the_authors_code_is_not_given_the_reviewers_journal_or_agent(desk, monkeypatch):
    for name in ("PEAS_JOURNAL", "SSH_AUTH_SOCK"):
        monkeypatch.setenv(name, str(desk.folder / "unused"))
        desk.add("pay.py", f"import os; assert {name!r} not in os.environ")
    assert desk.review().decision == "REVIEW_REQUIRED"
