import json

import damaged
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from peaslab import InputError, Once, Sensitive, Start, Stop, Task, Value, World, replace, simulate
from peaslab.policies.llm import LLM
from peaslab.policies.recording import Recorder


class Person(Value):
    id: str
    email: Sensitive[str]
    pin: Sensitive[int] = 739


class Seen(Value):
    note: str
    pin: Sensitive[int]


class Unlock(Once):
    ends = Stop("done", "unlocked")
    to: str
    pin: Sensitive[int]
    word: Sensitive[str] = ""


def start(person: Person) -> Start:
    return Start(person, ())


def observe(person: Person) -> Seen:
    return Seen(f"Write to {person.email}.", person.pin)


def unlock(world: tuple, action: Unlock) -> list:
    return [((action,), None)]


EMAIL = "private@example.org"
TASK = Task(
    name="lock",
    request=Person,
    actions=[Unlock],
    unguarded=[Unlock],
    sensor=observe,
    max_steps=3,
    world=World(start=start, cases=[Person("a", EMAIL)], tools=[unlock]),
)


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "tape.jsonl"


@pytest.fixture
def record(model, tape):
    def record(*script, case=None):
        model.script = list(script)
        tape.unlink(missing_ok=True)
        with LLM(TASK, model.name, record=Recorder(tape)) as llm:
            return simulate(TASK, case, llm)

    return record


def replay(tape, case=None, task=TASK, **options):
    with LLM(task, "mock", replay=tape, **options) as llm:
        return simulate(task, case, llm)


def call(**args):
    return [("unlock", json.dumps(args))]


def test_sensitive_values_stay_out_and_yet_replay(record, tape):
    first = record(f"I will write to {EMAIL}.", call(to=EMAIL, pin=739))
    assert first.world == (Unlock(EMAIL, 739),)
    turns = json.dumps(json.loads(tape.read_text().splitlines()[1])["turns"])
    assert EMAIL not in turns
    assert "739" not in turns
    assert replay(tape).to_dict() == first.to_dict()


def test_sensitive_arguments_that_were_made_up_or_unreadable_are_hidden(record, tape):
    record([("unlock", '{"word": "swordfish')], call(to="x", pin=739, word="hunter2"))
    assert "swordfish" not in tape.read_text()
    assert "hunter2" not in tape.read_text()
    again = replay(tape)
    assert again.trace[0].guard_reason == "malformed-arguments"
    assert (again.reason, again.world) == ("recording-mismatch", ())
    assert "made up a sensitive value" in again.message


WORDS = st.lists(st.sampled_from(['"', "\\", "é", "\n", " ", "[sensitive:", "1+2]", ":", "zq"]))


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(secret=WORDS.map(lambda words: "".join(["xyzzy", *words])), other=WORDS.map("".join))
def test_any_text_replays_exactly(record, tape, secret, other):
    case = Person("a", secret)
    first = record(call(to=other + secret, pin=739, word=secret), case=case)
    assert "xyzzy" not in tape.read_text("utf-8")
    assert replay(tape, case).world == first.world == (Unlock(other + secret, 739, secret),)


def test_errors_and_budgets_replay_and_keys_stay_out(record, tape, monkeypatch):
    monkeypatch.setenv("PEAS_API_KEY", "test-key-0123456789")
    first = record("Hm.", 400)
    assert first.reason == "model-error"
    assert "test-key" not in tape.read_text()
    assert replay(tape).to_dict() == first.to_dict()
    assert replay(tape, token_budget=100).reason == "token-budget"


def test_a_recording_does_not_answer_what_it_was_not_asked(record, tape):
    record("a", "b", "c")
    assert "no further episode" in replay(tape, Person("b", EMAIL)).message
    assert "had ended" in replay(tape, task=replace(TASK, max_steps=4)).message
    changed = replay(tape, task=replace(TASK, sensor=lambda person: Seen("Other.", 1)))
    assert (changed.reason, changed.trace) == ("recording-mismatch", ())
    with pytest.raises(InputError, match="have changed since it was recorded"):
        replay(tape, instructions="Be brief.")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"version":1', '"version":2', "line 1: version 2, but this peaslab reads 1"),
        ("peaslab-recording", "other", "line 1: this is not a recording"),
        ('"tokens":100', '"tokens":"x"', "line 2: .*tokens: expected int"),
        ('"tokens":100', '"tokens":-1', "line 2: tokens and cost: expected 0 or more"),
        ('"reply"', '"failure":{"reason":"paid","message":""},"reply"', "line 2: failure.reason"),
        ('"mock"', '"mocks"', "has no model 'mock'; did you mean 'mocks'"),
    ],
)
def test_a_bad_recording_is_refused(record, tape, old, new, complaint):
    record(call(to="x", pin=739))
    tape.write_text(tape.read_text().replace(old, new))
    with pytest.raises(InputError, match=complaint):
        replay(tape)


def test_a_recording_is_not_overwritten(record, tape):
    record(call(to="x", pin=739))
    with pytest.raises(InputError, match="exists; delete it"):
        Recorder(tape)
    assert replay(tape).status == "done"


def test_a_slice_of_more_than_was_shown_is_not_cut_short(record, tape):
    record(call(to=EMAIL, pin=739))
    before, _, after = tape.read_text().rpartition(f"+{len(EMAIL)}]")
    tape.write_text(f"{before}+999]{after}")
    assert replay(tape).reason == "recording-mismatch"


def test_a_damaged_recording_is_refused_or_plays(record, tape):
    record("Hm.", [("unlock", "{")], call(to=EMAIL, pin=739))
    head, take = tape.read_bytes().splitlines(keepends=True)
    reasons = set()
    for line in damaged.copies(json.loads(take), 400):
        tape.write_bytes(head + line)
        try:
            reasons.add(replay(tape).reason)
        except InputError as error:
            reasons.add(str(error).startswith(str(tape)))
    assert reasons == {True, "unlocked", "recording-mismatch", "step-limit", "token-budget"}


def test_the_command_repeats_a_run_without_the_model(peas, model, desk, tape):
    model.script = lambda request: [("lookup", '{"order": "A-1"}'), ("escalate", "{}")]
    args = ["run", desk, desk / "cases.csv", "--json", "--policy", model.spec]
    first = peas(*args, "--record", tape)
    model.requests.clear()
    assert peas(*args, "--replay", tape).stdout == first.stdout
    assert (len(first.stdout.splitlines()), model.requests) == (7, [])
