import json

MINIMAL = '''\
from peaslab import Read, Task

class Look(Read):
    """Look \\x1b[2J
    around.

    Only the first paragraph is shown."""

task = Task(name="bare", actions=[Look])
'''


def test_the_table_has_each_part_of_peas_and_the_guards_in_order(peas):
    done = peas("describe", "freshness")
    lines = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert [line for line in lines if line[:1].strip()] == [
        "freshness",
        "Performance",
        "Environment",
        "Actuators",
        "Sensors",
        "Guards, in order",
    ]
    starts = [line.split()[:2] for line in lines]
    guards = [["fresh-record", "draft"], ["request-allowed", "all"], ["draft-ready", "draft"]]
    assert [start for start in starts if start in guards] == guards
    for start in ["lookup", "read"], ["draft", "once"], ["always", "drafts-are-fresh"]:
        assert start in starts
    assert max(map(len, lines)) <= 100


def test_json_is_read_off_the_task_with_its_settings(peas):
    task = json.loads(peas("describe", "maintenance", "--set", "max_steps=9", "--json").stdout)
    assert task["maxSteps"] == 9
    assert task["request"] == ["id", "hasLocation", "requestedAction"]
    assert task["sensors"] == ["hasLocation", "requestedActionAllowed", "lookup"]
    assert task["environment"]["cases"] == 18
    assert [(a["name"], a["effect"], a["guards"]) for a in task["actuators"]] == [
        ("lookup", "read", ["request-allowed"]),
        ("draft", "once", ["request-allowed", "draft-ready"]),
        ("refuse", "end", ["request-allowed"]),
        ("escalate", "end", ["request-allowed"]),
    ]


def test_a_task_of_actions_alone(peas, tmp_path):
    (tmp_path / "task.py").write_text(MINIMAL)
    out = peas("describe", tmp_path).stdout
    assert "  look  read  Look \\x1b[2J around.\n" in out
    assert out.count("\n  none\n") == 3


def test_a_bad_definition_exits_4_with_every_mistake(peas, tmp_path):
    (tmp_path / "task.py").write_text(MINIMAL.replace("[Look]", "[Look, Look], max_steps=0"))
    done = peas("describe", "task.py", "--json", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (4, "")
    assert done.stderr.splitlines() == [
        "Error: task.py: task 'bare' has 2 mistakes:",
        "  - 2 actions are named 'look'; rename or remove one",
        "  - max_steps is 0; use a whole number from 1 up",
    ]
