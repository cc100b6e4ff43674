import re

import pytest

from peaslab import InputError
from peaslab.evidence.config import read_config


def add(folder, line):
    path = folder / "review.toml"
    path.write_text(f"{path.read_text()}{line}\n")


def test_tasks_cases_and_patterns_are_each_hashed_once(folder):
    (folder / "lib").mkdir()
    (folder / "lib" / "rates.py").touch()
    (folder / "notes.txt").touch()
    add(folder, 'sources = ["**/*.py", "./pay.py"]')
    assert read_config(folder).files == ("cases.csv", "lib/rates.py", "pay.py", "review.toml")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("baseline =", "line 3"),
        ('basline = "pay.py"', "did you mean 'baseline'?"),
        ("baseline = 1", "baseline: expected"),
        ('baseline = "old.py"', "'old.py': no such file"),
        ('baseline = "some.module:task"', "expected file.py"),
        ('tests = ["test_*.py"]', "matches no file"),
        ('sources = ["../pay.py"]', "inside the review's folder"),
        ('sources = ["/pay.py"]', "inside the review's folder"),
        ('sources = ["C:/pay.py"]', "inside the review's folder"),
        ('sources = [""]', "inside the review's folder"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(folder, line, complaint):
    add(folder, line)
    with pytest.raises(InputError, match=rf"review\.toml: .*{re.escape(complaint)}"):
        read_config(folder)


def test_a_link_out_of_the_folder_is_refused(folder, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "rates.py"
    outside.touch()
    (folder / "rates.py").symlink_to(outside)
    add(folder, 'sources = ["*.py"]')
    with pytest.raises(InputError, match="leaves the review's folder"):
        read_config(folder)
