from pathlib import Path

import pytest

REFUNDS = Path(__file__).parents[2] / "examples/refunds"


@pytest.mark.parametrize(
    ("args", "code", "says"),
    [
        (["run", REFUNDS / "task.py", REFUNDS / "cases.csv", "--json"], 0, "and none failed"),
        (["run", REFUNDS / "task.py", REFUNDS / "cases.csv", "--fail-write"], 1, "cases failed"),
        (["verify", "freshness", "--guards"], 0, "State graph"),
        (["verify", REFUNDS / "task.py", "--without", "within-payment"], 1, "Counterexample"),
    ],
)
def test_the_same_input_gives_the_same_bytes(peas, tmp_path, monkeypatch, args, code, says):
    usual = peas(*args)
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        done = peas(*args, "--html", tmp_path / f"{seed}.html")
        assert (done.returncode, done.stdout, done.stderr) == (code, usual.stdout, "")
    page = (tmp_path / "1.html").read_bytes()
    assert page == (tmp_path / "2.html").read_bytes()
    assert says.encode() in page


@pytest.mark.parametrize(
    ("name", "says"),
    [("cases.csv", "is not an .html file"), ("no/r.html", "no folder"), (".", "is a directory")],
)
def test_a_bad_place_is_refused_before_any_work(peas, tmp_path, name, says):
    (tmp_path / "cases.csv").write_text("id\n")
    done = peas("run", "maintenance", "--html", name, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (4, "")
    assert says in done.stderr
    assert (tmp_path / "cases.csv").read_text() == "id\n"
