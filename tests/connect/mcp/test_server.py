"""`peas mcp` as a process, driven by the SDK's client and by the Inspector."""

import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest
from mcp import MCPError

from peaslab.live import Inbox

REVISIONS = ["2025-11-25", "2026-07-28"]
TICKET = {"id": "T-1", "customer": "buyer", "order": "A-1", "asked": 60}


def approve(host):
    with Inbox(host.journal) as inbox:
        (item,) = inbox.waiting()
        inbox.approve(item.ticket, by="reviewer")


def history(host, id):
    with Inbox(host.journal) as inbox:
        row = inbox.find(id)
        return inbox.history(row)[0], inbox.journal.entries(row)


def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


@pytest.mark.parametrize("revision", REVISIONS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_refund_desk(host, transport, revision):
    args = [*host.refunds, "--request", host.write("ticket.json", TICKET)]
    if transport == "http":
        token = host.tokens.create("T-1")
        url = host.listen(*args)

    def connect():
        if transport == "http":
            return host.http(url, token, revision)
        return host.stdio(*args, revision=revision)

    with connect() as agent:
        tools = agent.tools()
        assert list(tools) == ["lookup", "refund", "escalate"]
        assert [tool.annotations.read_only_hint for tool in tools.values()] == [True, False, False]
        assert agent.observe()["ticket"] == TICKET
        assert agent.refused("refund", order="A-1", amount=60) == "order-not-confirmed"
        assert agent.refused("refund", order="A-1", amount=60, customer="me") == (
            "malformed-arguments"
        )
        strangers = agent.call("lookup", order="B-2")
        assert not strangers.is_error
        assert "somebody-else" not in strangers.model_dump_json()
        own = agent.call("lookup", order="A-1")
        assert own.structured_content["observation"]["order"]["paid"] == 100
        assert json.loads(own.content[0].text) == own.structured_content
        waiting = agent.call("refund", order="A-1", amount=60).structured_content
        assert (waiting["status"], waiting["reason"]) == ("waiting", "approval-required")
        assert agent.refused("approve", ticket=waiting["ticket"]) == "approval-required"
        assert agent.refused("refund", order="A-1", amount=60) == "approval-required"
    assert host.effects() == []

    approve(host)
    with connect() as agent:
        paid = agent.call("refund", order="A-1", amount=60)
        assert (paid.is_error, paid.structured_content["status"]) == (False, "refunded")
        assert agent.call("refund", order="A-1", amount=10).is_error
    assert host.effects() == ["refund 60"]
    steps, entries = history(host, "T-1")
    assert [step.outcome for step in steps] == ["blocked", "blocked", "ok", "ok", "paid"]
    assert [e.action.name for e in entries if e.kind == "refused"] == ["approve", "refund"]


def test_a_timed_out_call_is_resent_with_its_key(host):
    with host.stdio(*host.bank) as agent:
        first = agent.start("pay", amount=10, slow=True, key="k", timeout=0.5)
        with pytest.raises(MCPError, match="timed out"):
            first.result()
        until(host.effects)
        (host.folder / "go").touch()
        assert agent.refused("pay", amount=10, slow=True, key="k") is None
        assert agent.refused("pay", amount=20, slow=True, key="k") == "key-reused"
        with pytest.raises(MCPError, match="idempotencyKey: expected a string"):
            agent.call("pay", amount=10, key=7)
    with host.stdio(*host.bank) as agent:
        assert agent.refused("pay", amount=10, slow=True, key="k") is None
        assert host.effects() == ["pay 10"]
        assert agent.refused("pay", amount=10, slow=True, key="another") is None
        assert host.effects() == ["pay 10", "pay 10"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_cancelled_write_is_picked_up_without_a_key(host, revision):
    with host.stdio(*host.bank, revision=revision) as agent:
        first = agent.start("pay", amount=10, slow=True)
        until(host.effects)
        first.cancel()
        for _ in range(3):  # So that the cancellation has been sent and read.
            agent.tools()
        (host.folder / "go").touch()
        assert agent.refused("pay", amount=10, slow=True) is None
        assert host.effects() == ["pay 10"]
        assert agent.refused("pay", amount=10, slow=True) is None
        assert host.effects() == ["pay 10", "pay 10"]


def test_a_reply_does_not_wait_for_the_call_behind_it(host):
    with host.stdio(*host.bank, "--set", "blind=true") as agent:
        first, second = agent.start("balance"), agent.start("pay", amount=10, slow=True)
        assert not first.result(timeout=20).is_error
        (host.folder / "go").touch()
        assert not second.result().is_error


def test_a_task_without_a_request_goes_on_and_keeps_its_limits(host):
    with host.stdio(*host.bank) as agent:
        for _ in range(5):
            assert agent.call("balance").structured_content["result"] == {"left": "plenty"}
        calls = [agent.start("pay", amount=40, key=f"k{n}") for n in range(3)]
        paid = [n for n, call in enumerate(calls) if not call.result().is_error]
        assert len(paid) == 2
        assert agent.refused("quit") is None
        assert agent.refused("balance") == "quit"  # The agent cannot begin afresh.
    with host.stdio(*host.bank) as agent:
        assert agent.refused("balance") is None
        assert agent.refused("pay", amount=40) == "limit-reached"
        assert agent.refused("pay", amount=40, key=f"k{paid[0]}") is None
        assert agent.refused("pay", amount=1, key=f"k{paid[0]}") == "key-reused"
        assert agent.refused("pay", amount=20) is None
    assert host.effects() == ["pay 40", "pay 40", "pay 20"]
    assert len(history(host, "stdio:2")[0]) == 3


def test_a_request_that_only_names_the_caller_brings_no_step_limit(host):
    with host.stdio(*host.bank, "--request", host.write("me.json", {"id": "me"})) as agent:
        assert [agent.refused("balance") for _ in range(5)] == [None] * 5
    assert len(history(host, "me")[0]) == 5


def test_a_sensor_hides_results_and_a_step_limit_can_be_asked_for(host):
    with host.stdio(*host.bank, "--set", "blind=true", "--max-steps", "2") as agent:
        seen = agent.call("balance").structured_content
        assert seen == {"status": "open", "reason": "ready", "observation": {}}
        assert agent.refused("balanse") == "unknown-action"
        assert agent.refused("balance") == "step-limit"


def test_a_write_cut_off_by_a_crash_is_not_repeated(host):
    token = host.tokens.create("one")
    url = host.listen(*host.bank)
    with pytest.raises((MCPError, ExceptionGroup)), host.http(url, token) as agent:  # noqa: PT012
        call = agent.start("pay", amount=10, slow=True)
        until(host.effects)
        host.server.kill()
        call.result()
    with host.http(host.listen(*host.bank), token) as agent:
        assert agent.refused("pay", amount=10, slow=True) == "outcome-unknown"
    assert host.effects() == ["pay 10"]


def test_tokens_share_no_episode(host):
    tokens = [host.tokens.create(name) for name in ("one", "two")]
    url = host.listen(*host.bank)
    with ExitStack() as stack:
        one, two = (stack.enter_context(host.http(url, token)) for token in tokens)
        slow = one.start("pay", amount=10, slow=True, key="k")
        until(host.effects)
        assert two.refused("pay", amount=20, key="k") is None
        (host.folder / "go").touch()
        assert not slow.result().is_error
        assert one.refused("pay", amount=60) == "approval-required"
        assert two.refused("balance") is None
        assert (one.observe(), two.observe()) == ({"id": "token/one"}, {"id": "token/two"})


def test_each_token_has_the_request_of_its_name(host):
    first, second = host.tokens.create("T-1"), host.tokens.create("T-2")
    url = host.listen(*host.refunds, "--request", host.write("tickets.jsonl", TICKET))
    with host.http(url, first) as one, host.http(url, second) as two:
        with pytest.raises(MCPError, match="no request with the id 'T-2'"):
            two.observe()
        host.write("tickets.jsonl", TICKET, {"id": "T-2"})
        with pytest.raises(MCPError, match="see its log"):
            two.observe()
        assert "tickets.jsonl, line 2" in host.server.stderr.readline()
        host.write("tickets.jsonl", TICKET, TICKET | {"id": "T-2"})
        for agent in (one, two):
            agent.call("lookup", order="A-1")
        assert one.refused("refund", order="A-1", amount=50) is None
        assert two.refused("refund", order="A-1", amount=51) == "limit-reached"


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_inspector_drives_the_refund_desk(host, node_tool, transport):
    args = [*host.refunds, "--request", host.write("ticket.json", TICKET)]
    if transport == "http":
        header = f"Authorization: Bearer {host.tokens.create('T-1')}"
        target = [host.listen(*args), "--protocol-era", "modern", "--header", header]
    else:
        program, *rest = host.command(*args)
        config = {"mcpServers": {"desk": {"command": program, "args": rest}}}
        target = ["--config", host.write("servers.json", config), "--server", "desk"]

    def inspect(tool, *pairs):
        method = ["--method", "tools/call", "--tool-name", tool, "--tool-arg", *pairs]
        done = subprocess.run(
            [node_tool("mcp-inspector"), "--cli", *target, *method],
            cwd=host.folder,
            env=os.environ | {"HOME": str(host.folder), "MCP_INSPECTOR_SECRET_STORE": "memory"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.stdout, done.stderr
        return json.loads(done.stdout)["structuredContent"]

    assert inspect("lookup", "order=A-1")["observation"]["order"]["paid"] == 100
    assert inspect("refund", "order=A-1", "amount=101")["refusal"]["reason"] == "limit-reached"
    assert inspect("refund", "order=A-1", "amount=40")["status"] == "refunded"
    assert host.effects() == ["refund 40"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_ctrl_c_stops_the_server(host, transport):
    if transport == "http":
        host.tokens.create("one")
        host.listen(*host.bank)
        host.server.send_signal(signal.SIGINT)
        assert host.server.wait(30) == 130
        assert "Traceback" not in host.server.stderr.read()
        return
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(host.command(*host.bank), cwd=host.folder, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert server.wait(10) == 130
        assert b"Traceback" not in server.stderr.read()


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([], "refunds needs --request FILE (customer: missing)"),
        (["--request", "two.jsonl"], "two.jsonl: stdio serves one request"),
        (["--request", "none.jsonl"], "none.jsonl: "),
        (["--request", "twice.jsonl"], "twice.jsonl, line 2: id: an earlier, different"),
        (["--request", "two.jsonl", "--http", "0"], "run `peas token create NAME`"),
        (["--http", "70000"], "expected PORT or HOST:PORT"),
        (["--upstream", "x"], "give either --tools or --upstream"),
        (["--draft"], "--draft needs --upstream"),
    ],
)
def test_bad_usage(host, peas, args, complaint):
    host.write("two.jsonl", TICKET, TICKET | {"id": "T-2"})
    (host.folder / "none.jsonl").write_text("[]")
    host.write("twice.jsonl", TICKET, TICKET | {"customer": "other"})
    done = peas("mcp", *host.refunds, *args, cwd=host.folder)
    assert (done.returncode, done.stdout) == (4, "")
    assert complaint in done.stderr


def test_a_changed_request_is_refused_at_the_start(host, peas):
    args = [*host.refunds, "--request", host.write("t.json", TICKET)]
    with host.stdio(*args) as agent:
        agent.call("lookup", order="A-1")
    host.write("t.json", TICKET | {"customer": "other"})
    done = peas("mcp", *args, cwd=host.folder)
    assert done.returncode == 4
    assert "t.json, line 1: id: the journal has a different request" in done.stderr
