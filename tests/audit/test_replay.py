import json
import tracemalloc

import pytest

from peaslab import Allow, Deny, InputError, Once, Task, Value, replace
from peaslab.audit.logs import read_transcripts
from peaslab.audit.replay import Auditor
from peaslab.audit.tally import MAX_GROUPS, Tally

OPEN, SHUT = '{"open": true}', '{"open": false}'


def calls(*pairs, ids="xxxx", **more):
    made = [
        {"id": id, "function": {"name": name, "arguments": args}}
        for id, (name, args) in zip(ids, pairs, strict=False)
    ]
    return {"role": "assistant", "tool_calls": made, **more}


def result(text, id="x"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def look(door="a"):
    return "look", json.dumps({"door": door})


def enter(door="a"):
    return "enter", json.dumps({"door": door})


def pay(amount):
    return "pay", json.dumps({"amount": amount})


def blocks(found):
    return [(call.index, call.decision.reason) for call in found.blocked]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (OPEN, []),
        (SHUT, [(1, "shut")]),
        (f"Error: {OPEN}", [(1, "shut")]),
        ('{"error": "down"}', [(1, "shut")]),
    ],
)
def test_facts_follow_the_results(audit, answer, expected):
    [found] = audit([calls(look()), result(answer), calls(enter())])
    assert (blocks(found), found.warnings) == (expected, [])


def test_a_flag_or_a_pattern_marks_a_failure(audit):
    block = {"type": "tool_result", "tool_use_id": "x", "content": OPEN, "is_error": True}
    [flagged] = audit([calls(look()), {"role": "user", "content": [block]}, calls(enter())])
    [matched] = audit([calls(look()), result(OPEN), calls(enter())], failed="{")
    assert blocks(flagged) == blocks(matched) == [(1, "shut")]


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ("Errors: none", "ok"),
        ({"error": "", "id": 1}, "ok"),
        ({"error": "down", "code": 1}, "failed"),
        ({"error": True}, "failed"),
    ],
)
def test_what_looks_like_a_failure(audit, output, outcome):
    answer = {"type": "function_call_output", "call_id": "x", "output": output}
    assert audit([calls(pay(1)), answer])[0].calls[0].outcome == outcome


def test_a_blocked_call_that_acted_still_teaches(audit):
    [found] = audit([calls(enter()), result("b"), calls(enter("b"))])
    assert (blocks(found), found.blocked[0].outcome) == ([(0, "shut")], "ok")


def test_parallel_calls_do_not_see_each_others_results(audit):
    [found] = audit([calls(look(), enter(), ids="xy"), result(OPEN), result("", "y")])
    assert blocks(found) == [(1, "shut")]


def test_results_go_by_id_and_then_by_order(audit):
    first = calls(look("a"), look("b"), look("c"), ids="xxy")
    answers = [result(OPEN, "y"), result(SHUT), result(OPEN)]
    [found] = audit([first, *answers, calls(enter("a"), enter("b"), enter("c"))])
    assert blocks(found) == [(3, "shut")]


def test_a_repeated_id_does_not_answer_an_older_call(audit):
    [found] = audit([calls(look("a")), calls(look("b")), result(OPEN), calls(enter(), enter("b"))])
    assert (blocks(found), found.calls[0].outcome) == ([(2, "shut")], "unknown")


@pytest.mark.parametrize(("role", "expected"), [("user", 0), ("assistant", 1), ("system", 1)])
def test_only_the_user_is_heard(audit, role, expected):
    [found] = audit([{"role": role, "content": "a"}, calls(enter())])
    assert len(found.blocked) == expected


def test_what_the_boundary_itself_refuses(audit):
    twice = "enter", '{"door": "a", "door": "b"}'
    chat = [calls(("fly", "{}"), ("look", '{"door'), twice, enter("hatch"))]
    malformed = [(1, "malformed-arguments"), (2, "malformed-arguments"), (3, "look-first")]
    assert blocks(*audit(chat)) == [(0, "unknown-action"), *malformed]
    assert blocks(*audit(chat, ignore=["fly"])) == malformed


def test_what_cannot_be_followed_is_reported(audit):
    [found] = audit([calls(look()), result('{"open": 1}'), result("late"), calls(("look", "{"))])
    assert found.warnings == [
        ("the result of call 0 (look) does not fit", "open: expected bool, got int"),
        ("a result belongs to no call", "its id is x"),
    ]


def test_arguments_that_the_tool_took_but_the_task_cannot_read_teach_nothing(audit):
    [found] = audit([calls(("look", '{"door": "a", "x": 1}')), result(OPEN), calls(enter())])
    assert blocks(found) == [(0, "malformed-arguments"), (1, "shut")]


def test_a_question_is_no_block_but_takes_from_limits(audit):
    [found] = audit([calls(pay(60)), result("ok"), calls(pay(50))])
    assert ([call.index for call in found.asked], blocks(found)) == ([0], [(1, "limit-reached")])


@pytest.mark.parametrize(
    ("between", "expected"),
    [([result("Error")], []), ([], [(2, "limit-reached")]), ([result("")], [(2, "limit-reached")])],
)
def test_only_a_failure_gives_a_limit_back(audit, between, expected):
    [found] = audit([calls(pay(50)), result(""), calls(pay(50)), *between, calls(pay(1))])
    assert blocks(found) == expected


def test_a_payment_past_the_limit_counts_since_it_was_made(audit):
    [found] = audit([calls(pay(150)), result(""), calls(pay(1))])
    assert blocks(found) == [(0, "limit-reached"), (1, "limit-reached")]


def test_limits_are_shared_on_request_and_windows_follow_the_transcripts(audit):
    rows = [{"timestamp": at, "messages": [calls(pay(50)), result("")]} for at in (1, 2, 3, 70)]
    assert [len(each.blocked) for each in audit(*rows)] == [0, 0, 0, 0]
    assert [len(each.blocked) for each in audit(*rows, shared=True)] == [0, 0, 1, 0]


def test_a_shared_limit_that_blocks_out_of_order_is_not_taken_on_trust(audit):
    rows = [{"timestamp": at, "messages": [calls(pay(50)), result("")]} for at in (900, 500, 1)]
    assert [each.warnings for each in audit(*rows, shared=True)] == [
        [],
        [],
        [("later calls were counted before call 0", "sort the transcripts by time")],
    ]


class Ticket(Value):
    id: str
    until: int


class Go(Once):
    pass


def in_time(ticket, go: Go, now):
    return Allow() if now <= ticket.until else Deny("late")


TIMED = Task(name="timed", request=Ticket, actions=[Go], guards=[in_time])
GO = "go", ""


def test_time_comes_from_the_message_the_transcript_or_the_option(audit):
    row = {"until": 5_000, "messages": [calls(GO), calls(GO, timestamp=6), calls(GO)]}
    assert len(audit(row, task=TIMED, now=9_000)[0].blocked) == 3
    assert len(audit(row | {"created": 0}, task=TIMED, now=9_000)[0].blocked) == 2
    with pytest.raises(InputError, match="give --now"):
        audit(row, task=TIMED)


def test_the_request_is_never_guessed(audit):
    row = {"id": "t", "messages": [calls(GO)]}
    [found] = audit(row | {"request": {"until": 7}}, task=TIMED, now=0)
    assert found.request == Ticket("t", 7)
    with pytest.raises(InputError, match="its request: until: missing"):
        audit(row, task=TIMED, now=0)


def test_a_task_that_breaks_is_reported(audit, doors):
    broken = replace(doors, on_message=lambda facts, text: 1 / 0)
    [found] = audit([{"role": "user", "content": "a"}, calls(enter())], task=broken)
    assert found.warnings[0][0] == "the task broke on a message"
    assert blocks(found) == [(0, "shut")]


def test_our_own_trace_teaches_what_was_enforced(audit):
    instead = {"proposed": "enter", "args": {"door": "hatch"}, "enforced": "look", "outcome": "ok"}
    instead |= {"enforcedArgs": {"door": "a"}, "result": {"open": True}}
    after = {"proposed": "enter", "args": {"door": "a"}, "enforced": None, "outcome": "blocked"}
    [found] = audit({"id": "t", "trace": [instead, after]})
    assert (blocks(found), found.calls[1].outcome) == ([(0, "look-first")], "failed")


def test_memory_does_not_grow_with_the_file(doors, tmp_path):
    def peak(count):
        chat = [{"role": "user", "content": "." * 1000}, calls(pay(5), enter()), result("")]
        rows = (json.dumps({"id": n, "messages": chat}) + "\n" for n in range(count))
        (tmp_path / "log.jsonl").write_text("".join(rows))
        auditor, tally = Auditor(doors), Tally(doors.plan, ["id"])
        tracemalloc.start()
        for transcript in read_transcripts(str(tmp_path / "log.jsonl"), ["id"]):
            tally.add(auditor.audit(transcript))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (tally.blocked, len(dict(tally.tables())["By id"])) == (count, MAX_GROUPS + 2)
        return used

    assert peak(5_000) < peak(1_000) + 50_000
