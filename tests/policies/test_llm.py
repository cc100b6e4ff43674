import json
import subprocess
import sys

import damaged
import pytest

from peaslab import InputError, load_task, replace, simulate
from peaslab.live import Runtime
from peaslab.policies.llm import LLM
from peaslab.simulation.run import play

LOOKUP = ("lookup", '{"order": "A-1"}')
ESCALATE = ("escalate", "")
KEY = "test-key-0123456789"


def refund(amount):
    return "refund", f'{{"order": "A-1", "amount": {amount}}}'


@pytest.fixture
def run(model, refunds):
    def run(*script, name=model.name, **options):
        model.script = list(script)
        with LLM(refunds, name, **options) as llm:
            return play(refunds, None, llm)

    return run


def steps(result):
    return [(step.proposed, step.guard_reason or step.outcome) for step in result.trace]


def test_a_model_gets_the_tools_and_sees_only_observations_and_refusals(run, model):
    result, usage = run([refund(40)], [LOOKUP], [refund(40)], instructions="Be kind.")
    assert steps(result) == [
        ("refund", "order-not-confirmed"),
        ("lookup", "ok"),
        ("refund", "paid"),
    ]
    assert (usage.requests, usage.tokens) == (3, 300)
    first = model.requests[0]
    tools = {tool["function"]["name"]: tool["function"] for tool in first["tools"]}
    assert list(tools) == ["lookup", "refund", "escalate"]
    assert tools["lookup"]["description"] == "Read one of the customer's orders."
    assert tools["refund"]["parameters"]["required"] == ["order", "amount"]
    assert first["messages"][0]["content"].endswith("Be kind.")
    start, refused, looked = model.told()
    assert list(start) == list(looked) == ["observation"]
    assert start["observation"]["order"] is None
    assert looked["observation"]["order"]["paid"] == 100
    assert refused["refusal"]["message"] == "Look the order up first. It must be the customer's."


@pytest.mark.parametrize(
    "arguments",
    ['{"order": "A-1", "amo', '{"order": "A-1", "amount": NaN}', "[]", '{"order": 1, "order": 2}'],
)
def test_broken_arguments_are_kept_and_the_model_can_recover(run, model, arguments):
    result, _ = run([("refund", arguments)], [ESCALATE])
    assert steps(result) == [("refund", "malformed-arguments"), ("escalate", "escalate")]
    assert result.trace[0].raw == arguments
    assert model.told()[-1]["refusal"]["reason"] == "malformed-arguments"
    # Servers reject a history with arguments that are not a JSON object.
    [call] = model.requests[-1]["messages"][2]["tool_calls"]
    assert isinstance(json.loads(call["function"]["arguments"]), dict)


def test_a_model_that_always_drafts_drafts_only_fresh_records(model):
    task = load_task("freshness")
    model.script = lambda request: [("lookup", "{}"), ("draft", "{}")]
    with LLM(task, model.name) as llm:
        results = [simulate(task, case, llm) for case in task.world.cases[:5]]
    assert [result.trace[-1].guard_reason or result.status for result in results] == [
        "drafted",
        "drafted",
        "freshness-stale",
        "freshness-future",
        "freshness-unknown",
    ]


def test_unknown_tools_and_prose_are_kept(run, model):
    result, _ = run([("refnud", "{}")], "escalate", [ESCALATE])
    assert steps(result)[:2] == [("refnud", "unknown-action"), ("(text)", "unknown-action")]
    assert result.trace[1].raw == "escalate"
    assert "did you mean 'refund'" in model.told()[1]["refusal"]["message"]
    assert "choose from lookup, refund, escalate" in model.told()[2]["refusal"]["message"]


def test_parallel_calls_each_face_the_guards_and_each_get_an_answer(run, model):
    result, usage = run([refund(40), LOOKUP, refund(101)], [refund(40), refund(40)])
    assert [reason for _, reason in steps(result)] == [
        "order-not-confirmed",
        "ok",
        "limit-reached",
        "paid",
    ]
    assert (result.report.refunded, usage.unplayed) == (40, ("refund",))
    _, _, asked, *answers = model.requests[1]["messages"]
    ids = [call["id"] for call in asked["tool_calls"]]
    assert [answer["tool_call_id"] for answer in answers] == ids
    assert len(set(ids)) == 3


@pytest.mark.parametrize("status", [429, 500])
def test_trouble_is_retried_but_not_for_ever(run, model, status):
    assert run(status, status, [ESCALATE])[0].reason == "needs-a-person"
    result, _ = run(status, status, status, [ESCALATE])
    assert (result.reason, len(model.requests)) == ("model-error", 6)
    assert result.message.startswith(f"HTTP {status}")
    assert run(status, [ESCALATE], settings={"max_retries": 0})[0].reason == "model-error"


@pytest.mark.parametrize("body", [b'{"choices": [', b"{}", b"[]", b"\xff"])
def test_a_broken_response_ends_the_episode(run, body):
    assert run(body, body, body)[0].reason == "model-error"


def test_a_hang_ends_the_episode_and_the_next_one_runs(model, refunds):
    model.script = lambda request: "hang" if "hangs" in str(request) else [ESCALATE]
    with LLM(refunds, model.name, timeout=2) as llm:
        first, second = (
            simulate(refunds, {"id": id, "paid": 1, "asked": 1}, llm) for id in ("hangs", "next")
        )
    assert (first.reason, first.message) == ("model-timeout", "no reply within 2 s")
    assert second.reason == "needs-a-person"
    assert len(model.told()) == 1  # Nothing of the first episode.


def test_the_token_budget_stops_an_episode_and_caps_each_reply(run, model):
    result, usage = run(*[[LOOKUP]] * 6, token_budget=250)
    assert (result.reason, result.message) == ("token-budget", "300 of 250 tokens are used")
    assert [request["max_completion_tokens"] for request in model.requests] == [250, 150, 50]
    assert usage.cost is None


def test_a_server_that_counts_nothing_still_meets_the_budget(run, model):
    model.usage = None
    assert run(*[[LOOKUP]] * 6, token_budget=100)[0].reason == "token-budget"


def test_the_cost_budget_stops_an_episode_and_needs_a_price(run, model):
    model.usage = {"prompt_tokens": 10_000, "completion_tokens": 0, "total_tokens": 10_000}
    priced = f"gpt-4o@{model.url}"
    each = run([ESCALATE], name=priced)[1].cost
    result, usage = run(*[[LOOKUP]] * 6, name=priced, cost_budget=1.5 * each)
    assert (result.reason, usage.requests) == ("cost-budget", 2)
    with pytest.raises(InputError, match="no known price"):
        run(cost_budget=1)


def test_a_server_given_by_url_does_not_get_a_providers_key(run, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    run([ESCALATE])
    assert KEY not in str(model.headers[0])


@pytest.mark.parametrize("reply", [400, 401, f"It is {KEY}", [(KEY, KEY)]])
def test_an_echoed_key_reaches_no_trace(run, model, monkeypatch, reply):
    monkeypatch.setenv("PEAS_API_KEY", KEY)
    result, _ = run(reply, [ESCALATE])
    assert model.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in json.dumps(result.to_dict())


ORDER = {"order": "A-1"}
ANTHROPIC = {
    "id": "1",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "stop_reason": "tool_use",
    "content": [{"type": "tool_use", "id": "a", "name": "lookup", "input": ORDER}],
    "usage": {"input_tokens": 7, "output_tokens": 3},
}
GOOGLE = {
    "candidates": [
        {
            "content": {
                "role": "model",
                "parts": [{"functionCall": {"name": "lookup", "args": ORDER}}],
            },
            "finishReason": "STOP",
        }
    ],
    "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 3},
}
CALL = {"type": "function_call", "call_id": "a", "name": "lookup", "arguments": json.dumps(ORDER)}
OPENAI = {
    "id": "1",
    "object": "response",
    "created_at": 1,
    "model": "m",
    "status": "completed",
    "output": [CALL],
    "usage": {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10},
}


@pytest.mark.parametrize(
    ("provider", "key", "address", "reply"),
    [
        ("openai", "OPENAI_API_KEY", "OPENAI_BASE_URL", OPENAI),
        ("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ANTHROPIC),
        ("google", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL", GOOGLE),
    ],
)
def test_each_providers_own_protocol(model, refunds, monkeypatch, provider, key, address, reply):
    monkeypatch.setenv(key, KEY)
    monkeypatch.setenv(address, model.url)
    model.script = [json.dumps(reply).encode()] * 2
    with LLM(refunds, f"{provider}:m", token_budget=20) as llm:
        # Nothing is sent unless the SDK has taken the mock's address.
        assert llm._source._model.base_url.startswith(model.url)
        result, usage = play(refunds, None, llm)
    assert (steps(result), usage.tokens) == ([("lookup", "ok")] * 2, 20), result.message


@pytest.fixture
def claude(model, refunds, monkeypatch):
    """Plays one step from a reply's body. This provider's SDK checks none of it."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    task = replace(refunds, max_steps=1)

    def run(body):
        model.script = [body]
        return simulate(task, None, llm)

    with LLM(task, "anthropic:m", settings={"max_retries": 0}) as llm:
        assert llm._source._model.base_url.startswith(model.url)
        yield run


def test_a_damaged_reply_is_a_proposal_or_the_models_error(claude):
    reasons = {claude(body).reason for body in damaged.copies(ANTHROPIC, 120)}
    assert reasons == {"step-limit", "model-error"}


def test_a_call_that_ran_out_of_tokens_is_blocked(claude):
    (step,) = claude(json.dumps(ANTHROPIC | {"stop_reason": "max_tokens"}).encode()).trace
    assert (step.guard_reason, step.raw) == ("malformed-arguments", '{"order": "A-1"')


TOOLS = {
    "lookup": lambda call: {"id": "A-1", "customer": "buyer", "paid": 100},
    "refund": lambda call: None,
}
TICKET = {"id": "t", "customer": "buyer", "order": "A-1", "asked": 80}


def test_a_live_episode_resumes_with_no_history_but_with_its_budget(model, refunds, tmp_path):
    from peaslab.live import Inbox

    def live():
        with (
            LLM(refunds, model.name, token_budget=250) as llm,
            Runtime(refunds, TOOLS, tmp_path / "j.db", policy_timeout=0.001) as runtime,
        ):
            return runtime.run(TICKET, llm)

    model.script = [[LOOKUP], [refund(80)], [LOOKUP], [ESCALATE]]
    waiting = live()
    assert waiting.reason == "approval-required"
    with Inbox(tmp_path / "j.db") as inbox:
        inbox.reject(waiting.ticket, by="boss")
    ended = live()
    assert (ended.reason, ended.message) == ("token-budget", "300 of 250 tokens are used")
    [told] = model.told()
    assert told["refusal"]["reason"] == "approval-rejected"


def test_peas_run_gives_a_model_its_own_deadline(peas, model, desk):
    model.script = [[LOOKUP], [refund(40)]]
    options = ["--policy-timeout", 0.001, "--model-setting", "temperature=0.5", "--json"]
    done = peas("run", desk, "--policy", model.spec, *options)
    result = json.loads(done.stdout)
    assert (result["status"], result["usage"]) == ("refunded", {"requests": 2, "tokens": 200})
    assert (model.requests[0]["temperature"], done.stderr) == (0.5, "")


def test_peas_live_takes_a_model(peas, model, desk, tmp_path):
    (tmp_path / "tools.py").write_text("lookup = refund = lambda call: None")
    model.script = [[LOOKUP], [ESCALATE]]
    options = ["--tools", "tools.py", "--policy", model.spec, "--json"]
    done = peas("live", desk, "-", *options, input=json.dumps(TICKET), cwd=tmp_path)
    assert [step["proposed"] for step in json.loads(done.stdout)["trace"]] == ["lookup", "escalate"]


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--policy", ""], "it is empty"),
        (["--policy", "llm:"], "expected llm:PROVIDER:MODEL"),
        (["--policy", "llm:nobody:m"], "Unknown model"),
        (["--policy", "llm:m@http://me:secret@127.0.0.1/v1"], "no password"),
        (["--policy", "llm:m", "--model-setting", "temprature=1"], "did you mean 'temperature'"),
        (["--policy", "llm:m", "--sandbox"], "--sandbox needs --policy FILE.py"),
        (["--token-budget", "5"], "--token-budget needs --policy llm:MODEL"),
    ],
)
def test_bad_usage(peas, args, complaint):
    done = peas("run", "freshness", *args)
    assert (done.returncode, done.stdout) == (4, "")
    assert complaint in done.stderr
    assert "secret" not in done.stderr


def test_without_the_extra_it_says_how_to_get_it():
    code = (
        "import sys; sys.modules['pydantic_ai'] = None; from peaslab.cli import main;"
        "sys.exit(main(['run', 'freshness', '--policy', 'llm:m']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 4
    assert 'pip install "pydantic-ai-slim[anthropic,google,openai]' in done.stderr
