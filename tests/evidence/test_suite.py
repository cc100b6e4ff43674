import pytest

from peaslab import InputError

TESTS = """
import unittest

class Checks(unittest.TestCase):
    def test_good(self): pass
    def test_bad(self): self.fail("It is wrong.")
    def test_off(self): self.skipTest("Not today.")
    def test_part(self):
        with self.subTest(n=1): self.fail()

class Broken(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError
    def test_never_run(self): pass
"""


def with_tests(desk, text, runner):
    desk.write("test_pay.py", text)
    desk.add("review.toml", f'tests = ["test_pay.py"]\nrunner = "{runner}"')
    return desk.review()


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_names_and_outcomes_are_kept_and_a_failure_fails(desk, runner):
    done = with_tests(desk, TESTS, runner)
    assert [(t.id.removeprefix("test_pay.py::"), t.outcome) for t in done.record.tests] == [
        ("Broken::test_never_run", "failed"),
        ("Checks::test_bad", "failed"),
        ("Checks::test_good", "passed"),
        ("Checks::test_off", "skipped"),
        ("Checks::test_part", "failed"),
    ]
    assert done.record.decision == "FAILED"
    assert "It is wrong." in done.test_output["test_pay.py::Checks::test_bad"]
    assert b"It is wrong." not in done.record.encode()


def test_a_test_file_that_cannot_be_imported_fails(desk):
    assert with_tests(desk, "import no_such_module", "pytest").decision == "FAILED"


def test_settings_in_a_folder_above_do_not_apply(desk):
    (desk.folder.parent / "pytest.ini").write_text("[pytest]\naddopts = -k nothing")
    (desk.folder.parent / "conftest.py").write_text("raise OSError")
    assert with_tests(desk, "def test_it(): pass", "pytest").record.tests[0].outcome == "passed"


@pytest.mark.parametrize(
    ("text", "runner", "complaint"),
    [
        ("", "pytest", "finds no test"),
        (f"{TESTS}def test_plain(): assert False", "unittest", "would pass over test_plain"),
    ],
)
def test_no_test_is_dropped_silently(desk, text, runner, complaint):
    with pytest.raises(InputError, match=complaint):
        with_tests(desk, text, runner)
