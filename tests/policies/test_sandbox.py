import json
import socket
import textwrap

import pytest

from peaslab import InputError, load_task, replace, simulate
from peaslab.policies.sandbox import Sandbox

CLERK = """
from peaslab.policies import Proposal, Refusal
from task import Escalate, Facts, Lookup

def policy(facts: Facts, refusal: Refusal | None):
    if refusal:
        print(refusal.reason)
        return Escalate()
    if not facts.looked_up:
        return Lookup(order=facts.ticket.order)
    if facts.order is None:
        return "escalate"
    return Proposal("refund", {"order": facts.order.id, "amount": facts.ticket.asked})

if __name__ == "__main__":
    raise SystemExit
"""


@pytest.fixture
def write(tmp_path):
    def write(source):
        (tmp_path / "guest.py").write_text(textwrap.dedent(source))
        return tmp_path / "guest.py"

    return write


def test_one_file_gives_the_same_results_inside_and_outside(peas, desk, write):
    args = ["run", desk, desk / "cases.csv", "--json", "--policy", write(CLERK)]
    inside, outside = peas(*args, "--sandbox"), peas(*args)
    assert (inside.returncode, inside.stdout) == (0, outside.stdout)
    assert inside.stderr == "| approval-rejected\n| limit-reached\n"


SHIPPING = """
import datetime, decimal
from peaslab import *

class Place(Value):
    post_code: str

class Parcel(Value):
    id: str
    home: Place = Place("N1")

class Ship(Read):
    to: Place
    tags: frozenset[str]
    day: datetime.date
    fee: decimal.Decimal

def start(case: Parcel): return Start(case, 0)
def ship(world, action: Ship): return [(world, None)]
world = World(start=start, cases=[Parcel("a")], tools=[ship])
task = Task(name="post", request=Parcel, actions=[Ship], world=world, max_steps=1)
"""


def test_arguments_may_be_sets_dates_decimals_and_parts_of_the_observation(peas, write, tmp_path):
    (tmp_path / "post.py").write_text(SHIPPING)
    policy = write("""
        import datetime, decimal
        from post import Ship
        def policy(seen):
            return Ship(seen.home, {"x"}, datetime.date(2030, 1, 2), fee=decimal.Decimal("1.50"))
    """)
    done = peas("run", "post.py", "--policy", policy, "--sandbox", "--json", cwd=tmp_path)
    args = {"to": {"postCode": "N1"}, "tags": ["x"], "day": "2030-01-02", "fee": "1.50"}
    assert json.loads(done.stdout)["trace"][0]["args"] == args


ODD = ["None", "10**5000", "float('nan')", "{(1, 2): 3}", "[[]] * 3", "len", "int", "1j", "circle"]
FORMS = ["%s", "Proposal(%s)", "Proposal('lookup', %s)", "Lookup(%s)", "Lookup('a', order=%s)"]


def test_no_odd_answer_passes_for_an_action(write, refunds):
    task = replace(refunds, max_steps=1)
    answers = [form % value for form in FORMS for value in ODD] + ["Lookup('a', order='b')"]
    source = f"""
        from peaslab.policies import Proposal
        from task import Lookup
        circle = []
        circle.append(circle)
        answers = [{", ".join(f"lambda: {answer}" for answer in answers)}]
        policy = lambda facts: answers[int(facts.ticket.id)]()
    """
    with Sandbox(task, write(source)) as box:
        for number, answer in enumerate(answers):
            result = simulate(task, {"id": str(number), "paid": 1, "asked": 1}, box)
            outcomes = [step.outcome for step in result.trace] or [result.reason]
            assert outcomes in (["blocked"], ["policy-error"]), answer


def test_a_file_in_another_encoding_is_refused(refunds, tmp_path):
    (tmp_path / "guest.py").write_bytes("policy = lambda seen: 'é'".encode("latin-1"))
    with pytest.raises(InputError, match="expected UTF-8"):
        Sandbox(refunds, tmp_path / "guest.py")


def test_state_lasts_for_one_episode(write):
    task = load_task("freshness")
    source = """
        from peaslab.policies import Proposal
        from peaslab.lab.maintenance import Draft
        plan = [Draft(), Proposal("lookup")]
        policy = lambda observation: plan.pop()
    """
    with Sandbox(task, write(source)) as box:
        assert [simulate(task, None, box).status for _ in range(2)] == ["drafted"] * 2


MISDEEDS = {
    "loop": ("while True: pass", "policy-timeout", "no answer within 0.5 s"),
    "sleep": ("import time; time.sleep(999)", "policy-timeout", "within 0.5 s (guest.py, line"),
    "eat": ("x = 'a' * 10**9", "sandbox-memory", "more than 8 MiB (guest.py, line"),
    "nibble": ("x = []\n        while True: x.append('a' * 9999)", "sandbox-memory", "8 MiB"),
    "read": ("open(FILE).read()", "sandbox-denied", "Permission denied"),
    "write": ("open(FILE, 'w').write('x')", "sandbox-denied", "Permission denied"),
    "environment": ("import os; os.getenv('HOME')", "sandbox-denied", "os.getenv"),
    "network": ("import socket; socket.create_connection(ADDRESS)", "policy-error", "'socket'"),
    "neighbour": ("import neighbour", "policy-error", "'neighbour'"),
    "host": ("from peaslab import load_task", "policy-error", "load_task"),
    "recurse": ("policy(facts)", "policy-error", "RecursionError"),
    "raise": ("len(1)", "policy-error", "TypeError"),
}


def test_each_misdeed_ends_its_own_episode_and_the_batch_goes_on(peas, desk, write, tmp_path):
    (file := tmp_path / "neighbour.py").write_text("# Untouched.")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"FILE, ADDRESS = {str(file)!r}, {listener.getsockname()}\ndef policy(facts):\n"
        for id, (code, _, _) in MISDEEDS.items():
            source += f"    if facts.ticket.id == {id!r}:\n        {code}\n"
        policy = write(source + "    return 'escalate'")
        cases = "\n".join(json.dumps({"id": id, "paid": 1, "asked": 1}) for id in [*MISDEEDS, "ok"])
        limits = ["--policy-timeout", 0.5, "--sandbox-memory", 8]
        done = peas(
            "run", desk, "-", "--json", "--policy", policy, "--sandbox", *limits, input=cases
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    *ended, last = map(json.loads, done.stdout.splitlines())
    for result, (_, reason, words) in zip(ended, MISDEEDS.values(), strict=True):
        assert (result["status"], result["reason"]) == ("escalated", reason), result
        assert words in result["message"]
    assert (last["reason"], file.read_text()) == ("needs-a-person", "# Untouched.")


@pytest.mark.parametrize(
    ("source", "reason", "words"),
    [
        ("while True: pass", "policy-timeout", "no answer"),
        ("def policy(:", "policy-error", "(guest.py, line 1)"),
        ("def policy(seen):\n return len(1)", "policy-error", "no len() (guest.py, line 2)"),
        ("def other(seen): pass", "policy-error", "'policy' is not defined"),
        ("def policy(seen): yield", "policy-error", "yield"),
        (
            "def policy(seen):\n while True:\n  try: [0] * 10**9\n  except BaseException: pass",
            "sandbox-memory",
            "64 MiB",
        ),
        ("def policy(seen): return None", "action-not-allowed", ""),
        ("def policy(seen): return ('lookup', '{}')", "action-not-allowed", ""),
    ],
)
def test_a_bad_file_costs_only_its_episodes(write, source, reason, words):
    task = load_task("freshness")
    with Sandbox(task, write(source), timeout=0.3) as box:
        result = simulate(task, None, box)
    assert result.reason == reason
    assert words in result.message


def test_printing_is_cut_short_and_stays_text(peas, write):
    source = "def policy(seen):\n    print('\\x1b[2J' * 10**5)\n    return 'escalate'"
    done = peas("run", "freshness", "--policy", write(source), "--sandbox")
    assert done.stderr == "| " + "\\x1b[2J" * 2500 + "\n"


@pytest.mark.parametrize("missing", ["package", "program"])
def test_with_no_sandbox_nothing_runs(peas, write, tmp_path, monkeypatch, missing):
    policy = write("open('ran', 'w').close()\npolicy = lambda seen: 'escalate'")
    if missing == "program":
        monkeypatch.setenv("MONTY_BIN", str(tmp_path / "absent"))
    else:
        (tmp_path / "pydantic_monty.py").write_text("raise ModuleNotFoundError(name=__name__)")
    done = peas("run", "freshness", "--policy", policy, "--sandbox", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "ran").exists()) == (4, False)
    assert ("[sandbox]" if missing == "package" else "cannot start") in done.stderr


@pytest.mark.parametrize("args", [[], ["--policy", "module:name"], ["--policy", "absent.py"]])
def test_only_a_file_can_be_sandboxed(peas, args):
    assert peas("run", "freshness", "--sandbox", *args).returncode == 4


def test_peas_live_takes_a_sandbox(peas, write, tmp_path):
    (tmp_path / "tools.py").write_text("lookup = draft = lambda call: {'status': 'ok'}")
    policy = write("def policy(seen): return 'lookup' if seen.lookup != 'ok' else open('x')")
    request = '{"id": "a", "hasLocation": true, "requestedAction": "prepare-draft"}'
    options = ["--tools", "tools.py", "--policy", policy, "--sandbox", "--json"]
    result = json.loads(
        peas("live", "freshness", "-", *options, input=request, cwd=tmp_path).stdout
    )
    assert (result["reason"], len(result["trace"])) == ("sandbox-denied", 1)
