import sys

import pytest

from peaslab import InputError, load_task
from peaslab.files.code import load_object

DESK = """\
from __future__ import annotations

from typing import Annotated
from peaslab import Allow, Deny, Meta, Once, Task, Value, Verdict

class Facts(Value):
    request: Ticket

class Ticket(Value):
    id: str

class Pay(Once):
    amount: int

    def on_result(self, facts: Facts, result: None) -> Facts:
        return facts

def small(facts: Facts, pay: Pay) -> Verdict:
    return Allow() if pay.amount < 5 else Deny("large")

def named(name: str) -> Task:
    return Task(name=name, request=Ticket, facts=Facts, actions=[Pay], guards=[small])

def tuned(
    max_cents: Annotated[int, Meta(ge=1)] = 1, label: str = "", tags: tuple[str, ...] = (),
    strict: bool = False, anything=None, **rest
) -> Task:
    return named(repr((max_cents, label, tags, strict, anything)))

task = named("desk")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with desk.py. Whatever is imported from it is forgotten afterwards."""
    (tmp_path / "desk.py").write_text(DESK)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if tmp_path.name in repr(getattr(module, "__spec__", None)):
            del sys.modules[name]


def complaint(*arguments):
    with pytest.raises(InputError) as caught:
        load_task(*arguments)
    return str(caught.value)


@pytest.mark.parametrize("spec", ["desk.py", "./desk.py:task", "desk:task"])
def test_ways_to_name_a_task(spec):
    assert load_task(spec).name == "desk"


def test_a_folder_stands_for_its_task_file(folder):
    (folder / "my desk").mkdir()
    (folder / "my desk/task.py").write_text(DESK)
    assert load_task("my desk").name == load_task(folder / "my desk").name == "desk"


def test_a_built_in_name_beats_a_folder(folder):
    (folder / "freshness").mkdir()
    (folder / "freshness/task.py").write_text(DESK)
    assert (load_task("freshness").name, load_task("./freshness").name) == ("freshness", "desk")


def test_a_policy_gets_the_very_classes_of_the_task(folder):
    (folder / "agent.py").write_text("from desk import Pay\ndef policy(n): return Pay(n)")
    task, policy = load_task("desk.py"), load_object("agent.py", "policy")
    assert [task.decide(None, policy(n)).reason for n in (4, 5)] == [None, "large"]


def test_a_file_does_not_displace_a_module_of_its_name(folder):
    (folder / "json.py").write_text(DESK)
    before = sys.modules["json"]
    assert load_task("json.py") is load_task("json.py")
    assert sys.modules["json"] is before


HELPED = """
import helper, lib.rates
from loose.names import NAME
from desk import named

def task():
    from late import NAME as LATE
    return named(helper.NAME + lib.rates.NAME + NAME + LATE)
"""


@pytest.mark.parametrize("taken", [False, True])
def test_two_folders_never_get_each_others_modules(folder, taken):
    if taken:  # Then not even the first folder has all its names to itself.
        load_task("desk.py")
    for name in "abc":
        files = {"task.py": HELPED, "desk.py": DESK, "lib/__init__.py": ""}
        files |= dict.fromkeys(["helper.py", "late.py"], f"NAME = {name!r}")
        files |= dict.fromkeys(["lib/rates.py", "loose/names.py"], "from helper import NAME")
        files["agent.py"] = "from desk import Pay\ndef policy(n): return Pay(n)"
        for file, text in files.items():
            (folder / name / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / file).write_text(text)
    makers = [load_object(f"{name}/task.py", "task") for name in "abc"]
    tasks = [make() for make in reversed(makers)]
    assert [task.name for task in tasks] == ["cccc", "bbbb", "aaaa"]
    for task, name in zip(tasks, "cba", strict=True):
        assert task.plan.by_name["pay"].type is type(load_object(f"{name}/agent.py", "policy")(1))


def test_a_file_that_failed_can_be_fixed_and_loaded(folder):
    (folder / "desk.py").write_text(DESK + "1 / 0")
    assert "ZeroDivisionError" in complaint("desk.py")
    (folder / "desk.py").write_text(DESK + "1 / 1")
    assert load_task("desk.py").name == "desk"


def test_what_a_file_prints_goes_to_stderr(folder, capsys):
    (folder / "desk.py").write_text(DESK + "print('hello')")
    load_task("desk.py")
    assert capsys.readouterr() == ("", "hello\n")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            "freshnes",
            "no task 'freshnes'; give a folder, path.py or module:name, or did you mean",
        ),
        ("absent.py", "absent.py: no such file"),
        ("absent:task", "absent: there is no such module"),
        ("desk.py:tsak", "desk.py defines no 'tsak'; did you mean 'task'?"),
        ("desk.py:Pay", "desk.py:Pay: expected a Task, got "),
        ("desk.py:named", "the parameter 'name' has no default; give --set name=..."),
    ],
)
def test_a_wrong_name(spec, message):
    assert message in complaint(spec)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nif True\n", "bad.py: SyntaxError: expected ':' (bad.py, line 2)"),
        ("Pay = 1\nPya", "name 'Pya' is not defined (bad.py, line 2); did you mean 'Pay'?"),
        ("import sys\nsys.exit(0)", "bad.py: SystemExit: 0 (bad.py, line 2)"),
        ("def task():\n    {}['x']", "bad.py: KeyError: 'x' (bad.py, line 2)"),
        ("def task(): pass", "bad.py: expected a Task, got NoneType"),
        ("def task(n: 'Count' = 1): pass", "bad.py: 'task' is annotated with 'Count'"),
        ("import peaslab\npeaslab.Task(name='t', actions=[], gaurds=[])", "'gaurds'"),
        (DESK.replace("pay: Pay", "pay: Pya"), "bad.py: task 'desk' has a mistake:\n  - guard"),
    ],
    ids=range(8),
)
def test_a_broken_file(folder, source, message):
    (folder / "bad.py").write_text(source)
    assert message in complaint("bad.py")


@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ({"max_cents": "7"}, (7, "", (), False, None)),
        ({"maxCents": 7}, (7, "", (), False, None)),
        ({"max-cents": "7", "label": "007"}, (7, "007", (), False, None)),
        ({"label": "true", "strict": "true"}, (1, "true", (), True, None)),
        ({"tags": '["a", "b"]', "anything": "3"}, (1, "", ("a", "b"), False, 3)),
        ({"anything": "three"}, (1, "", (), False, "three")),
    ],
)
def test_settings_take_the_type_of_their_parameter(settings, values):
    assert load_task("desk.py:tuned", settings).name == repr(values)


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("desk.py:tuned", {"max_cents": "0"}, "max_cents=0: expected int >= 1"),
        ("desk.py:tuned", {"max_cents": "1.5"}, "max_cents=1.5: expected int, got float"),
        ("desk.py:tuned", {"strict": "1"}, "strict=1: expected bool, got int"),
        ("desk.py:tuned", {"lable": "x"}, "no parameter 'lable'; did you mean 'label'?"),
        ("desk.py", {"label": "x"}, "has no parameters to set; make `task` a function"),
    ],
)
def test_bad_settings(spec, settings, message):
    assert message in complaint(spec, settings)


def test_the_step_limit_is_within_the_tasks_own_range_if_it_has_one():
    assert load_task("desk.py", max_steps=500).max_steps == 500
    assert load_task("maintenance", max_steps=20).max_steps == 20
    assert "max_steps=21: expected int <= 20" in complaint("maintenance", None, 21)
