import re

import pytest

from peaslab import InputError
from peaslab.evidence.config import read_config
from peaslab.evidence.note import Assistance, Note, read_note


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
        ("verify = { max_seconds = 1 }", "verify.max_seconds: unknown field"),
        ('verify = { faults = ["fire"] }', "verify.faults[0]"),
        ('sources = [""]', "inside the review's folder"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(desk, line, complaint):
    desk.add("review.toml", line)
    with pytest.raises(InputError, match=rf"review\.toml: .*{re.escape(complaint)}"):
        read_config(desk.folder)


def test_a_link_out_of_the_folder_is_refused(desk, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "rates.py"
    outside.touch()
    (desk.folder / "rates.py").symlink_to(outside)
    desk.add("review.toml", 'sources = ["*.py"]')
    with pytest.raises(InputError, match="leaves the review's folder"):
        read_config(desk.folder)


def test_what_the_note_leaves_blank_is_not_recorded(desk):
    desk.write("note.toml", 'authors = [" "]\nbrief = " "\n[ai]\ntool = "none"')
    assert read_note(desk.folder) == Note(ai=Assistance(tool="none"))
    assert Note().brief == "not recorded"


def test_a_misspelt_part_of_the_note_is_not_dropped(desk):
    desk.write("note.toml", 'rolback = "Undo it."')
    with pytest.raises(InputError, match=r"note\.toml: rolback: .*did you mean 'rollback'"):
        read_note(desk.folder)
