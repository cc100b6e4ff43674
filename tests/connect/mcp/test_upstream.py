"""`peas mcp --upstream`: in front of the reference filesystem server, and of one that fails."""

import json
import shlex
import sys
from pathlib import Path

import damaged
import pytest

from peaslab.live import Inbox
from peaslab.live.journal import Journal
from peaslab.live.tokens import Tokens

FILES = Path(__file__).parents[3] / "examples/files/task.py"
PARROT = shlex.join([sys.executable, str(Path(__file__).with_name("parrot.py"))])
CIRCLE = b'{"tools": [], "nextCursor": "again"}'.hex()
TASK = """
from peaslab import *

class Count(Value):
    count: int

class Peek(Read):
    how: str = "well"
    depth: int | None = None

    def on_result(self, facts, result: Count):
        return replace(facts, id=str(result.count))

class Send(Once):
    did_not_act = ("Declined",)
    how: str = "well"

def twice(facts, send: Send):
    return Limit(key="all", cap=2)

def task(blind: bool = False):
    sensor = (lambda facts: facts) if blind else None
    return Task(name="front", actions=[Peek, Send], guards=[twice], sensor=sensor)
"""


@pytest.fixture
def front(host):
    (host.folder / "front.py").write_text(TASK)
    return ["front.py", "--upstream", host.upstream]


@pytest.fixture
def disk(host, node_tool):
    folder = host.folder / "my files"
    folder.mkdir()
    (folder / "notes.txt").write_text("old")
    return folder, shlex.join([node_tool("mcp-server-filesystem"), str(folder)])


def received(host):
    return [json.loads(line) for line in host.effects()]


def test_read_before_you_overwrite(host, disk):
    folder, server = disk
    with host.stdio(FILES, "--upstream", server) as agent:
        assert list(agent.tools()) == ["list_directory", "read_text_file", "write_file"]
        assert agent.refused("move_file", source="notes.txt", destination="x") == "unknown-action"
        assert agent.refused("write_file", path="notes.txt", content="new") == "not-read"
        assert agent.call("list_directory", path=".").content[0].text == "[FILE] notes.txt"
        for path in ("notes.txt", "NOTES.txt"):
            assert agent.refused("write_file", path=path, content="new") == "not-read"
        for path in ("./notes.txt", "a/../notes.txt", "notes.txt\n", str(folder / "notes.txt")):
            assert agent.refused("write_file", path=path, content="new") == "malformed-arguments"
        assert agent.refused("read_text_file", path="absent.txt") == "tool-failed"
        assert agent.refused("write_file", path="fresh.txt", content="made") is None
        assert agent.call("read_text_file", path="notes.txt").content[0].text == "old"
    assert (folder / "notes.txt").read_text() == "old"
    with host.stdio(FILES, "--upstream", server, revision="2025-11-25") as agent:
        assert agent.refused("write_file", path="notes.txt", content="new") is None
    assert {p.name: p.read_text() for p in folder.iterdir()} == {
        "notes.txt": "new",
        "fresh.txt": "made",
    }


@pytest.mark.parametrize("trusted", [False, True])
def test_a_draft_allows_only_what_it_is_told_to(host, peas, disk, trusted):
    folder, server = disk
    args = ["drafted.py", "--upstream", server]
    done = peas("mcp", *args, "--draft", *["--trust-read-only"] * trusted, cwd=host.folder)
    assert done.returncode == 0, done.stderr
    with host.stdio(*args) as agent:
        assert len(agent.tools()) == 14
        read = agent.refused("read_text_file", path="notes.txt", head=1)
        assert read == (None if trusted else "not-reviewed")
        edits = [{"oldText": "old", "newText": "new"}]
        assert agent.refused("edit_file", path="notes.txt", edits=edits) == "not-reviewed"
    assert (folder / "notes.txt").read_text() == "old"
    again = peas("mcp", *args, "--draft", cwd=host.folder)
    assert (again.returncode, "does not exist" in again.stderr) == (4, True)


def test_only_allowed_calls_are_forwarded(host, front):
    with host.stdio(*front) as agent:
        assert agent.call("peek").structured_content["observation"] == {"id": "1"}
        assert agent.refused("wipe") == "unknown-action"
        sent = agent.call("send")
        assert (sent.content[0].text, sent.structured_content) == ("done", {"count": 1})
        declined = agent.call("send", how="decline").structured_content
        assert declined["refusal"]["message"] == "Declined: no"
        assert [agent.refused("send") for _ in range(2)] == [None, "limit-reached"]
    assert received(host) == [
        ["peek", {"how": "well"}, None],
        ["send", {"how": "well"}, "front:stdio:1"],
        ["send", {"how": "decline"}, "front:stdio:2"],
        ["send", {"how": "well"}, "front:stdio:3"],
    ]


@pytest.mark.parametrize("how", ["error", "raise", "die"])
def test_an_error_on_a_write_is_no_proof_that_it_did_not_act(host, front, how):
    with host.stdio(*front) as agent:
        assert [agent.refused("send", how=how) for _ in range(2)] == ["outcome-unknown"] * 2
        with Inbox(host.journal) as inbox:
            (item,) = inbox.waiting()
            assert {"error": "disk full", "raise": "it broke", "die": "closed"}[how] in item.why
            inbox.settle(item.ticket, "reviewer", acted=True)
        assert agent.refused("send", how=how) is None
        assert [agent.refused("send") for _ in range(2)] == [None, "limit-reached"]
    assert [args["how"] for _, args, _ in received(host)] == [how, "well"]


def test_a_sensor_hides_the_upstreams_words(host, front):
    with host.stdio(*front, "--set", "blind=true") as agent:
        failed, sent = agent.call("peek", how="error"), agent.call("send")
    assert (failed.is_error, sent.is_error) == (True, False)
    assert "disk full" not in failed.model_dump_json()
    assert set(sent.structured_content) == {"status", "reason", "observation"}


def test_an_error_is_hidden_wherever_a_result_would_be(host, front):
    with host.stdio(*front) as agent:
        failed = agent.call("peek", how="error").structured_content
    assert failed["refusal"]["message"] == "The upstream server reported an error."


def test_a_damaged_result_fails_or_is_passed_on_as_it_came(host):
    source = TASK.replace("def on_result", "def unused")
    (host.folder / "front.py").write_text(source)
    sample = {"content": [{"type": "text", "text": "hello"}], "structuredContent": {"n": [1.5]}}
    # What is no JSON object is no reply to the SDK, and so only a timeout.
    bodies = [body for body in [*damaged.copies(sample, 80)][::2] if body.startswith(b"{")]
    bodies.append(json.dumps(sample).encode().replace(b"hello", b"h\xe9llo"))
    errors = set()
    with host.stdio("front.py", "--upstream", PARROT) as agent:
        for body in bodies:
            result = agent.call("peek", how=body.hex())
            errors.add(result.is_error)
            if result.is_error:
                assert result.structured_content["refusal"]["reason"] == "tool-failed"
            else:
                sent = json.loads(body)
                assert result.structured_content == sent.get("structuredContent")
                assert [b.text for b in result.content] == [b["text"] for b in sent["content"]]
    assert errors == {False, True}


def test_an_upstream_at_a_url(host, peas, monkeypatch):
    token = host.tokens.create("inner")
    url = host.listen(*host.bank)
    args = ["mcp", "outer.py", "--upstream", url, "--journal", "outer.db"]
    refused = peas(*args, "--draft", cwd=host.folder)
    assert (refused.returncode, "upstream cannot be used" in refused.stderr) == (4, True)
    monkeypatch.setenv("PEAS_UPSTREAM_TOKEN", token)
    assert peas(*args, "--draft", "--trust-read-only", cwd=host.folder).returncode == 0
    with Journal(host.folder / "outer.db") as journal:
        inner, token = host.server, Tokens(journal).create("outer")
    with host.http(host.listen(*args[1:]), token) as agent:
        assert agent.call("balance").structured_content["result"] == {"left": "plenty"}
        assert agent.refused("pay", amount=1) == "not-reviewed"
        inner.terminate()
        inner.wait()
        assert agent.refused("balance") == "tool-failed"


@pytest.mark.parametrize(
    ("upstream", "complaint"),
    [
        ("./no-such-program", "No such file"),
        ("true", "the upstream cannot be used"),
        (f"{PARROT} {CIRCLE}", "its list of tools goes round in a circle"),
        ("'", "No closing quotation"),
        ("", "its command is empty"),
        (None, "the upstream has no tool 'list_directory'"),
    ],
)
def test_an_upstream_that_does_not_fit(host, peas, upstream, complaint):
    upstream = host.upstream if upstream is None else upstream
    done = peas("mcp", FILES, "--upstream", upstream, cwd=host.folder)
    assert (done.returncode, done.stdout) == (4, "")
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr
