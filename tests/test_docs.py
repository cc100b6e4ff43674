"""Runs the examples in README.md, examples/README.md and docs/*.md.

Each page gets a scratch folder with a copy of examples/. Its fenced blocks are taken in order, and
the words after the opening fence say what happens:

    LANG file=NAME    The block is written to NAME. If NAME is in examples/, it must equal it.
    LANG append=NAME  The block is added to the end of NAME.
    console           Each `$ command` runs in a shell of its own. What it prints, on stdout and
                      stderr together, must be the lines below it. It must exit 0, unless the next
                      command is `$ echo $?`, which shows its code.
    pycon             A doctest, in a process of its own.
    sh background     A server, which runs until the page ends. Port 8080 becomes a free one.
    sh                Set-up commands, which cannot run here. CI and test_install.py cover them.

In expected output, `...` stands for any text, over any number of lines. A block of any other kind
fails, so that no example goes untested by accident.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest
import servers

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "examples/README.md", *(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
PAGES.sort()
BLOCK = re.compile(r"^ *```(.*)\n((?:.*\n)*?) *```$", re.M)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", re.M)


def environment():
    return os.environ | {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "COLUMNS": "100",
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",  # A page may change a file twice within a second.
        "no_proxy": "127.0.0.1",
    }


def run(command, folder):
    done = subprocess.run(
        command,
        shell=isinstance(command, str),
        cwd=folder,
        env=environment(),
        timeout=300,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    return done.returncode, done.stdout


def check_console(block, folder, place):
    assert block.startswith("$ "), f"{place}: a console block starts with a command"
    for command, expected, code in COMMAND.findall(block):
        returned, printed = run(command, folder)
        printed += "\n" if printed[-1:].strip() else ""  # As curl leaves it out.
        same = doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS)
        assert same, f"{place}: `{command}` printed\n{printed}"
        assert returned == int(code or 0), f"{place}: `{command}` exited {returned}"


def check_pycon(block, folder, place):
    assert block.startswith(">>> "), f"{place}: a pycon block starts with a prompt"
    (folder / ".doctest").write_text(block, encoding="utf-8")
    code, printed = run([sys.executable, "-m", "doctest", "-o", "ELLIPSIS", ".doctest"], folder)
    assert code == 0, f"{place}:\n{printed}"


def check_page(name, text, folder, stack=None):
    for found in BLOCK.finditer(text):
        info, block = found.groups()
        place = f"{name}, line {len(text[: found.end(1)].splitlines())}"
        match re.split("[ =]", info):
            case [_, "file", file] if file.startswith("examples/"):
                assert block == (folder / file).read_text("utf-8"), f"{place}: differs from {file}"
            case [_, "file", file]:
                (folder / file).write_text(block, "utf-8")
            case [_, "append", file]:
                (folder / file).write_text(f"{(folder / file).read_text('utf-8')}{block}", "utf-8")
            case ["console"]:
                check_console(block, folder, place)
            case ["pycon"]:
                check_pycon(block, folder, place)
            case ["sh", "background"]:
                server = subprocess.Popen(shlex.split(block), cwd=folder, env=environment())
                stack.enter_context(server)
                stack.callback(server.terminate)
            case other:
                assert other == ["sh"], f"{place}: nothing would run this block"


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, program, tmp_path, request, monkeypatch):
    text, port = (ROOT / page).read_text("utf-8"), servers.free_port()
    text = text.replace(":8080", f":{port}").replace("\npeas serve", f"\npeas serve --http {port}")
    for needed in re.findall(r"^\$ (ssh-keygen|curl)", text, re.M):
        program(needed)
    if "\nexport PEAS_JOURNAL=postgresql" in text:
        monkeypatch.setenv("PEAS_JOURNAL", request.getfixturevalue("postgres").new_database())
        monkeypatch.setenv("TEMPORAL_ADDRESS", request.getfixturevalue("temporal").address)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with ExitStack() as stack:
        check_page(page, text, tmp_path, stack)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https:|#)([^)#]+)", (ROOT / page).read_text("utf-8"))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_named_tests_exist(page):
    for name, file in re.findall(r"\[(test_\w+)\]\(([^)]+)\)", (ROOT / page).read_text("utf-8")):
        assert f"def {name}(" in ((ROOT / page).parent / file).read_text("utf-8")


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in readme] == []


@pytest.mark.parametrize(
    ("info", "block", "complaint"),
    [
        ("console", "$ echo one\ntwo", "printed"),
        ("console", "$ exit 3", "exited 3"),
        ("console", "$ echo one\none\n$ echo $?\n1", "exited 0"),
        ("pycon", ">>> 1 + 1\n3", "Expected"),
        ("python", "print(1)", "nothing would run"),
    ],
)
def test_a_wrong_example_fails(info, block, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        check_page("page", f"```{info}\n{block}\n```\n", tmp_path)
