"""Each adapter in its real framework, which is imported only by a test that plays it."""

import asyncio
import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from peaslab import load_task
from peaslab.connect.toolbox import Toolbox
from peaslab.files.code import load_module
from peaslab.live import Inbox, Runtime, Session

TILL = Path(__file__).with_name("cashier.py")
REFUNDS = Path(__file__).parents[3] / "examples" / "refunds"

REPLAYING = ["langgraph", "langgraph:async", "pydantic_ai"]
PAUSING = [*REPLAYING, "openai_agents"]
IN_A_TOOL_NODE = ["langgraph:tools", "langgraph:async-tools"]
ALL = [*PAUSING, *IN_A_TOOL_NODE]

ids = (f"call-{number}" for number in count())


@pytest.fixture(autouse=True)
def till(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    return load_module(str(TILL))


def pay(amount, id=None, **more):
    return ["pay", json.dumps({"amount": amount, **more}), id or next(ids)]


def balance(id=None):
    return ["balance", "{}", id or next(ids)]


def reasons(told):
    return [reply.get("refusal", {}).get("reason") for reply in told]


def trace():
    with Inbox("peas.db") as inbox:
        return inbox.history(inbox.find("chat"))[0]


def answer(verdict, ticket, note=""):
    with Inbox("peas.db") as inbox:
        getattr(inbox, verdict)(ticket, "reviewer", note)


def again(framework, *calls):
    """The script for a resumed run. Only one framework leaves it to the model to call again."""
    return [] if framework in REPLAYING else [list(calls)]


@pytest.mark.parametrize("framework", ALL)
def test_parallel_calls_cannot_pass_a_limit(till, framework):
    told, ticket = till.play(framework, [[pay(40), pay(40), pay(40)], [balance()]])
    assert (till.paid(), ticket, told[3]["result"]) == ([40, 40], None, 20)
    (refusal,) = [reply["refusal"] for reply in told if "refusal" in reply]
    assert refusal["message"] == "Only 20 of 100 is left."


@pytest.mark.parametrize("framework", PAUSING)
def test_parallel_calls_go_in_the_models_order(till, framework, monkeypatch):
    submit, delays = Session.asubmit, iter([0.05])

    async def slow_at_first(*args):
        await asyncio.sleep(next(delays, 0))
        return await submit(*args)

    monkeypatch.setattr(Session, "asubmit", slow_at_first)
    told, _ = till.play(framework, [[*map(pay, range(1, 13)), balance()]])
    assert (till.paid(), told[-1]["result"]) == (list(range(1, 13)), 22)


@pytest.mark.parametrize("framework", ALL)
def test_arguments_are_neither_coerced_nor_dropped(till, framework):
    bad = [pay("40"), pay(True), pay(4.5), pay(float("nan")), pay(1, self=2), pay(1, run_manager=2)]
    told, _ = till.play(framework, [bad, [pay(1, config="kept")]])
    assert reasons(told) == ["malformed-arguments"] * len(bad) + [None]
    assert told[0]["refusal"]["message"] == "amount: expected int, got str"
    *blocked, last = trace()
    assert [step.outcome for step in blocked if step.raw] == ["blocked"] * len(bad)
    assert (last.args["config"], till.paid()) == ("kept", [1])


@pytest.mark.parametrize("framework", PAUSING)
def test_unreadable_arguments_are_journalled_as_they_came(till, framework):
    texts = ['{"amount": 4', "four", " "]
    if "langgraph" not in framework:  # LangChain has parsed these before any graph sees them.
        texts += ["null", "[40]", '{"amount": 1, "amount": 40}']
    told, _ = till.play(framework, [[["pay", text, next(ids)]] for text in texts])
    assert reasons(told) == ["malformed-arguments"] * len(texts)
    assert ([step.raw for step in trace()], till.paid()) == (texts, [])


@pytest.mark.parametrize("framework", ["langgraph", "langgraph:tools", "pydantic_ai"])
def test_a_call_that_ran_out_of_tokens_is_not_completed(till, framework):
    args = {"amount": 4} if framework == "pydantic_ai" else '{"amount": 4'
    told, _ = till.play(framework, [[pay(10), ["pay", args, next(ids)]]], cut=True)
    assert (reasons(told), till.paid()) == ([None, "malformed-arguments"], [10])


@pytest.mark.parametrize("framework", PAUSING)
def test_an_approval_outlasts_a_restart_and_only_the_inbox_gives_it(till, framework):
    script = json.dumps([[[pay(10), pay(60)]]])
    done = subprocess.run([sys.executable, TILL, framework, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    _, ticket = json.loads(done.stdout)
    for _ in range(3):
        assert till.play(framework, again(framework, pay(60)), resume=True)[1] == ticket
        assert till.paid() == [10]
    answer("approve", ticket)
    told, ticket = till.play(framework, [*again(framework, pay(60)), [balance()]], resume=True)
    assert (ticket, till.paid(), reasons(told)[-2], told[-1]["result"]) == (
        None,
        [10, 60],
        None,
        30,
    )
    assert [step.approved for step in trace()] == [False, True, False]


@pytest.mark.parametrize("framework", PAUSING)
def test_the_model_hears_a_no(till, framework):
    _, ticket = till.play(framework, [[pay(60)]])
    answer("reject", ticket, "Offer 20.")
    told, ticket = till.play(framework, again(framework, pay(60)), resume=True)
    assert (told[-1]["refusal"]["message"], ticket, till.paid()) == ("Offer 20.", None, [])


@pytest.mark.parametrize("framework", PAUSING)
def test_a_tools_exception_pauses_the_run_and_is_kept_from_the_model(till, framework):
    before, ticket = till.play(framework, [[pay(5, config="break")]])
    assert "hunter2" in trace()[0].error
    with Inbox("peas.db") as inbox:
        inbox.settle(ticket, "reviewer", acted=False)
    told, ticket = till.play(framework, again(framework, pay(5, config="break")), resume=True)
    assert (reasons(told)[-1], ticket) == ("tool-failed", None)
    assert "hunter2" not in json.dumps([before, told])


@pytest.mark.parametrize("framework", REPLAYING)
def test_calls_behind_one_that_waits_get_their_turn_and_their_own_approval(till, framework):
    _, first = till.play(framework, [[balance(), pay(45), pay(45), pay(5)]])
    answer("approve", first)
    _, second = till.play(framework, [], resume=True)
    assert till.paid() == [45]
    answer("approve", second)
    told, ticket = till.play(framework, [], resume=True)
    assert (reasons(told), told[0]["result"], ticket) == ([None] * 4, 100, None)
    assert (till.paid(), len(trace())) == ([45, 45, 5], 4)


@pytest.mark.parametrize("framework", [*REPLAYING, *IN_A_TOOL_NODE])
def test_a_repeated_id_is_a_new_call(till, framework):
    calls = [balance("0"), pay(10, "0"), pay(10, "0"), pay(20, "0"), balance("0")]
    till.play(framework, [[call] for call in calls])
    told, _ = till.play(framework, [[pay(10, "0")], [balance("0")]])
    assert [reply["result"] for reply in told] == [100, None, None, None, 60, None, 50]


@pytest.mark.parametrize("framework", ["langgraph:tools", "pydantic_ai"])
def test_without_a_pause_the_model_is_told_to_wait(till, framework):
    options = {"pause": False} if framework == "pydantic_ai" else {}
    (waits, other), paused = till.play(framework, [[pay(60)], [pay(5)]], **options)
    assert paused is None
    assert waits["refusal"]["message"].endswith("Propose it again later.")
    assert (
        other["refusal"]["message"]
        == 'Nothing was done: pay(amount=60, config="") is still waiting.'
    )
    answer("approve", waits["ticket"])
    till.play(framework, [[pay(60)]], **options)
    assert till.paid() == [60]


def test_langgraph_node_journals_unknown_tools_and_tells_twins_apart(till):
    told, _ = till.play("langgraph", [[["pya", "{}", "0"], pay(5, "0"), pay(5, "0")]])
    assert told[0]["refusal"]["message"] == "There is no such action; did you mean 'pay'?"
    assert (trace()[0].proposed, till.paid()) == ("pya", [5, 5])


def test_langgraph_replays_nothing_after_its_state_is_edited(till):
    _, ticket = till.play("langgraph", [[pay(10), pay(60)]])
    answer("approve", ticket)
    assert till.play("langgraph", [], resume=True, edit=True)[1] is None
    assert till.paid() == [10, 60]


@pytest.mark.parametrize("framework", IN_A_TOOL_NODE)
def test_langgraph_pays_once_when_another_tool_interrupts(till, framework):
    assert till.play(framework, [[pay(10), ["confirm", "{}", "c"]]])[1] == "theirs"
    told, ticket = till.play(framework, [], resume=True)
    assert (reasons(told), ticket, till.paid()) == ([None, None], None, [10])


def test_pydantic_ai_pays_once_if_a_run_is_resumed_twice(till):
    _, ticket = till.play("pydantic_ai", [[pay(45), pay(10)]])
    paused = Path("history.json").read_bytes()
    answer("approve", ticket)
    for _ in range(2):
        Path("history.json").write_bytes(paused)
        told, ticket = till.play("pydantic_ai", [], resume=True)
        assert (reasons(told), ticket, till.paid()) == ([None, None], None, [45, 10])


def test_openai_agents_takes_only_the_same_write_in_the_same_run_for_a_replay(till):
    def run(*calls):
        Path("history.json").unlink(missing_ok=True)
        return till.play("openai_agents", [[call] for call in calls])[0]

    assert run(balance("0"), pay(10, "1"))[0]["result"] == 100
    assert run(balance("0"), pay(10, "1"))[0]["result"] == 90
    assert till.paid() == [10]
    run(balance("0"), pay(20, "1"))
    run(pay(10, "1"))
    assert till.paid() == [10, 20, 10]


def test_openai_agents_itself_refuses_an_id_that_its_history_has(till):
    from agents import ModelBehaviorError

    with pytest.raises(ModelBehaviorError, match="reused"):
        till.play("openai_agents", [[pay(10, "0")], [pay(20, "0")]])
    assert till.paid() == [10]


def test_a_result_that_the_task_filters_is_not_shown():
    ticket = {"id": "T-1", "customer": "ada", "order": "A-1", "asked": 40}
    with Runtime(load_task(REFUNDS), REFUNDS / "tools.py") as runtime:
        box = Toolbox(runtime.open(ticket))
        theirs, ours = (box.call("lookup", {"order": id}, None).text for id in ("B-1", "A-1"))
    assert "bob" not in theirs
    assert json.loads(ours)["observation"]["order"]["paid"] == 100


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("langgraph", "langchain_core", "langgraph"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("gymnasium", "gymnasium", "gymnasium"),
    ],
)
def test_a_missing_framework_gets_the_install_command(module, package, extra):
    code = f"import sys; sys.modules[{package!r}] = None; import peaslab.connect.{module}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f'of the extra [{extra}]; run: pip install "' in done.stderr
