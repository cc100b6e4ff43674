import json
import shutil

import pytest

REVIEW = """
cases = [{ file = "cases.csv", visibility = "author-visible" }]
[candidate]
task = "task.py"
policy = "llm:mock"
replay = "replies.jsonl"
instructions = "prompt.txt"
"""


@pytest.fixture
def folder(desk, tmp_path):
    shutil.copy(desk / "task.py", tmp_path)
    (tmp_path / "cases.csv").write_text("id,paid,asked,expect.refunded\nsmall,100,40,40\n")
    (tmp_path / "prompt.txt").write_text("Look first.")
    (tmp_path / "note.toml").write_text('authors = ["author@example.org"]\n')
    (tmp_path / "review.toml").write_text(REVIEW)
    return tmp_path


def test_a_review_of_a_recorded_model_reproduces_without_it(peas, model, folder):
    model.script = [[("lookup", '{"order": "A-1"}')], [("refund", '{"order":"A-1","amount":40}')]]
    options = ["--policy", model.spec, "--instructions", "prompt.txt", "--record", "replies.jsonl"]
    assert peas("run", "task.py", "cases.csv", *options, cwd=folder).returncode == 0
    peas("review", folder, "--update", "--reason", "A model takes over.")
    record = json.loads((folder / "record.json").read_text())
    assert (record["decision"], record["summary"]["guardedMatches"]) == ("REVIEW_REQUIRED", 1)
    assert {"replies.jsonl", "prompt.txt"} <= set(record["sourceSha256"])
    checked = peas("review", folder, "--check")
    assert "reproduces byte for byte" in checked.stdout
    assert (checked.returncode, len(model.requests)) == (2, 2)  # A person must still review it.

    tape = folder / "replies.jsonl"
    tape.write_text(tape.read_text().replace('amount\\":40', 'amount\\":41'))
    assert peas("review", folder, "--check").returncode == 1


def test_a_review_calls_no_model(peas, folder):
    (folder / "review.toml").write_text(REVIEW.replace('replay = "replies.jsonl"', ""))
    done = peas("review", folder)
    assert done.returncode == 4
    assert "go together" in done.stderr
