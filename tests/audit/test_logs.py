import json

import pytest
from mutations import altered, damaged

from peaslab import InputError
from peaslab.audit.formats import millis
from peaslab.audit.replay import Auditor
from peaslab.audit.transcript import Answered, Called, Said, Transcript, Unreadable

ARGS, OPEN = '{"door": "a"}', '{"open": true}'
USER = {"role": "user", "content": "Hi"}
FUNCTION = {"name": "look", "arguments": ARGS}
CHAT = [
    USER,
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": FUNCTION}]},
    {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": OPEN}]},
]
OLD_CHAT = [
    USER,
    {"role": "assistant", "function_call": FUNCTION},
    {"role": "function", "name": "look", "content": OPEN},
]
RESPONSES = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "1", **FUNCTION},
    {"type": "function_call_output", "call_id": "1", "output": OPEN},
]
USE = {"type": "tool_use", "id": "1", "name": "look", "input": {"door": "a"}}
RESULT = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": OPEN}]}
ANTHROPIC = [
    USER,
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, USE]},
    {"role": "user", "content": [RESULT]},
]
GOOD = {"id": "good", "messages": CHAT}


def gist(transcript):
    said, called, answered = transcript.events
    assert (type(said), type(called), type(answered)) == (Said, Called, Answered)
    assert called.id == answered.id
    return said.by, said.text, called.name, json.loads(called.args), answered.text


GIST = "user", "Hi", "look", {"door": "a"}, OPEN


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT},
        {"messages": OLD_CHAT},
        {"messages": ANTHROPIC},
        {"items": RESPONSES},
        {"input": RESPONSES},
        {"input": "Hi", "output": RESPONSES[1:]},
        {"input": "Hi", "output": [{"type": "mcp_call", **FUNCTION, "output": OPEN}]},
        {"messages": CHAT[:1], "choices": [{"message": m} for m in CHAT[1:]]},
        CHAT,
    ],
)
def test_every_format_tells_the_same_story(read, row):
    assert [*map(gist, read(row))] == [GIST]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text", "count"),
    [
        ("a.json", json.dumps(GOOD, indent=2), 1),
        ("a.json", json.dumps([GOOD, GOOD]), 2),
        ("a.jsonl", json.dumps([GOOD, GOOD], indent=2), 2),
        ("a.json", json.dumps(ANTHROPIC, indent=2), 1),
        ("a.jsonl", "\n".join(map(json.dumps, RESPONSES)), 1),
        ("a.log", f"\r\n{json.dumps(GOOD)}\r\n\r\n{json.dumps(GOOD)}", 2),
    ],
)
def test_every_layout_too(read, name, text, count, encoding):
    assert [*map(gist, read(text.encode(encoding), name=name))] == [GIST] * count


def test_lines_that_span_blocks(read):
    rows = [{"id": n, "pad": "é" * 70_001, "messages": CHAT} for n in range(5)]
    assert [each.id for each in read(*rows)] == list("01234")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"messages": [\n', "not valid JSON"),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}\n', "UTF-8"),
        (b'{"messages": [{"arguments": ' + b"[" * 100_000 + b"\n", "nested too deeply"),
        (7, "expected object"),
        ({"turns": CHAT}, "expected `messages`"),
        ({"messages": []}, "no messages"),
        ({"messages": [{"role": "model", "parts": []}]}, "unknown role"),
        ({"messages": [{"content": "Hi"}]}, "no role"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "function: missing"),
        ({"messages": [{"role": "assistant", "content": [{"type": "tool-call"}]}]}, "tool-call"),
        ({"messages": CHAT, "timestamp": "Tuesday"}, "not a time"),
    ],
    ids=range(11),
)
def test_a_bad_line_is_reported_and_the_rest_are_read(read, bad, cause):
    first, unread, last = read(GOOD, bad, GOOD)
    assert gist(first) == gist(last) == GIST
    assert unread.place.endswith("log.jsonl, line 2")
    assert cause in unread.error


def test_a_conversation_with_a_message_missing_is_not_judged(read):
    found = read(CHAT[0], b"{\n", CHAT[2])
    assert [type(each) for each in found] == [Unreadable]
    found = read(b"{\n", *CHAT[1:])
    assert Unreadable in map(type, found)


def test_a_broken_list_says_that_the_rest_is_lost(read):
    first, unread = read(b"[" + json.dumps(GOOD).encode() + b", {]", name="a.json")
    assert gist(first) == GIST
    assert "the rest of the file was not read" in unread.error


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("text", [b"", b"\n", b"[]"])
def test_nothing_is_not_clean(read, name, text):
    assert [type(each) for each in read(text, name=name)] == [Unreadable]


@pytest.mark.parametrize(
    "time", [1715785200, 1715785200000, "1715785200", "2024-05-15T15:00", "2024-05-15T10:00-05:00"]
)
def test_times(time):
    assert millis(time) == 1715785200000


@pytest.mark.parametrize("time", [-1, 1e300, "", "²"])
def test_what_is_no_time(time):
    with pytest.raises(InputError, match="not a time"):
        millis(time)


STEP = {"proposed": "look", "args": {"door": "a"}, "enforced": "look", "outcome": "ok", "result": 1}
SAMPLES = {
    "chat": {"id": "t", "created": 1, "messages": CHAT},
    "old chat": {"messages": OLD_CHAT[:1], "choices": [{"message": m} for m in OLD_CHAT[1:]]},
    "anthropic": {"messages": ANTHROPIC},
    "items": {"items": RESPONSES},
    "response": {"input": "Hi", "output": RESPONSES[1:]},
    "trace": {"trace": [STEP]},
}


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_damaged_line_is_read_or_reported_and_spares_the_next(read, doors, sample):
    for line in damaged(json.dumps(sample).encode()):
        *found, last = read(GOOD, line + b"\n", GOOD)[1:]
        for each in found:
            if isinstance(each, Transcript):
                Auditor(doors).audit(each)
        # A piece of the line may be a bare message, which is told last.
        assert last.id == "good" or last.id.endswith("log.jsonl")


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_an_altered_transcript_reads_the_same_on_a_line_and_in_a_list(read, sample):
    def events(found):
        return [[*map(unspaced, each.events)] for each in found if isinstance(each, Transcript)]

    def unspaced(event):
        return repr(event).replace(" ", "")

    for row in altered(sample):
        [found] = read(row)
        assert events([found]) == events(read([row], name="log.json"))


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [USER], "output": RESPONSES[1:]},
        {"messages": [USER], "items": RESPONSES},
        {"messages": [USER], "trace": [STEP]},
        {"messages": [USER], "role": "assistant", "content": [USE]},
        {"items": [USER], "output": RESPONSES[1:]},
        {"input": "Hi", "choices": [{"message": CHAT[1]}]},
        {"messages": [{"role": "assistant", **RESPONSES[2]}]},
        {"messages": [{"role": "tool", "content": [USE]}]},
        {"messages": [CHAT[1] | {"role": "tool"}]},
        {"messages": [{"role": "assistant", "content": [{"type": "function", **FUNCTION}]}]},
        {"messages": [{"role": "assistant", "content": "", "toolCalls": [FUNCTION]}]},
        {"messages": [{"role": "assistant", "content": "", "parts": [{"functionCall": FUNCTION}]}]},
        {"messages": [{"role": "assistant", "content": "", "additional_kwargs": CHAT[1]}]},
    ],
)
def test_a_call_in_an_odd_place_is_never_passed_over(read, row):
    [found] = read(row)
    assert isinstance(found, Unreadable) or Called in map(type, found.events)


def test_a_result_whose_records_have_a_type_and_a_text_is_still_data(read):
    notes = [{"type": "note", "text": "Fragile."}]
    [found] = read({"items": [*RESPONSES[:3], RESPONSES[3] | {"output": notes}]})
    assert json.loads(found.events[-1].text) == notes


def test_a_logs_own_fields_may_have_the_names_of_other_formats(read):
    [found] = read(GOOD | {"items": ["tea"], "trace": "4bf9", "output": "Done."}, fields=["items"])
    assert (gist(found), found.fields) == (GIST, {"items": ["tea"]})


@pytest.mark.parametrize("name", ["log.json", "log.jsonl"])
def test_a_transcript_may_be_longer_than_a_case(read, name):
    assert [*map(gist, read(GOOD | {"image": "x" * (2**24 + 2**19)}, name=name))] == [GIST]
