"""From `peas new` to a signed review, as three people would do it, each step a real process."""

import json
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def fresh_environment(folder):
    """With peaslab built and installed. It borrows the dependencies, so as to need no network."""
    venv.create(folder)
    python = shutil.which("python", path=folder / ("Scripts" if sys.platform == "win32" else "bin"))
    (packages,) = folder.glob("**/site-packages")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
    subprocess.run([*pip, *offline, "--target", packages, ROOT], check=True)
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    where = subprocess.check_output([python, "-c", "import peaslab; print(peaslab.__file__)"])
    assert where.decode().startswith(str(folder))
    return python


def test_from_a_new_task_to_exit_0(peas, program, tmp_path):
    program("ssh-keygen")

    def author(code, *args):
        done = peas(*args, cwd=tmp_path)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    # A failing case, and then the guard that fixes it.
    mine = tmp_path / "mine"
    author(0, "new", "mine")
    edit(mine / "note.toml", "authors = []", 'authors = ["author"]')
    shutil.copy(mine / "task.py", mine / "before.py")
    edit(mine / "review.toml", "# baseline", "baseline")
    with (mine / "cases.csv").open("a") as cases:
        cases.write("party,10,6,escalated,0\n")
    assert "the candidate misses party" in author(
        1, "review", "mine", "--update", "--reason", "Red."
    )
    assert "Nothing was packed" in author(1, "handover", "mine", "mine.zip")
    check = "    if facts.capacity is None:\n"
    fix = '    if book.seats > 5 and (facts.capacity or 0) > 5:\n        return Deny("a-party")\n'
    edit(mine / "task.py", check, fix + check)
    said = author(2, "review", "mine", "--update", "--reason", "A party goes to a person.")
    assert "Newly blocks book" in said
    assert "Matches: baseline 3/4, candidate 4/4." in said
    assert "runs your code" in author(0, "handover", "mine", "mine.zip")

    python, away = fresh_environment(tmp_path / "venv"), tmp_path / "away"
    away.mkdir()

    def other(code, *args):
        command = [python, "-m", "peaslab", *map(str, args)]
        done = subprocess.run(command, cwd=away, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    said = other(2, "reproduce", tmp_path / "mine.zip", "copy")
    assert "runs the author's code" in said
    assert "record.json reproduces byte for byte." in said

    for name in ("author", "reviewer", "recipient"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", away / name], check=True)
        with (away / "allowed").open("a") as allowed:
            allowed.write(f"{name} {(away / f'{name}.pub').read_text()}")

    def sign(code, role, name, *more):
        who = ["--as", name, "--key", name.lower(), "--findings", f"The {role} is fine."]
        return other(code, "sign", "copy/review", "--role", role, *who, *more)

    assert "the signer is an author" in sign(4, "review", "Author")
    (away / "own.csv").write_text("id,capacity,seats,expect\nfive,10,5,booked\n")
    sign(0, "review", "reviewer", "--cases", "own.csv")
    decide = ["review", "copy/review", "--signers", "allowed"]
    assert "still needs a signed reproduction" in other(2, *decide, "--check")
    sign(0, "reproduction", "recipient")
    final = json.loads(other(0, *decide, "--json"))
    assert final["decision"] == "APPROVED"
    assert [each["statement"]["ownCases"] for each in final["signatures"]] == [0, 1]

    # The signatures travel back, and last until the next change.
    shutil.copytree(away / "copy/review/signatures", mine / "signatures")
    assert "APPROVED" in author(0, "review", "mine", "--check", "--signers", away / "allowed")
    edit(away / "copy/review/task.py", "book.seats > 5", "book.seats >= 6")
    assert "Nothing was signed" in sign(1, "review", "reviewer")
    assert "void" in other(2, *decide, "--update", "--reason", "Reword.")
