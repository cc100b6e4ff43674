import random
import sys
import threading
from dataclasses import dataclass

import pytest
import till
from till import Lookup, Pay
from till_rig import PATIENCE, outcomes, ticket

from peaslab import InputError
from peaslab.live import Runtime
from peaslab.live.driver import Stopped


def test_a_request_that_comes_again_gets_its_stored_result(desk):
    first = desk.run(ticket("pay 40"))
    assert desk.run(ticket("pay 40")).to_dict() == first.to_dict()
    assert (desk.bank.paid(), len(desk.bank.keys("lookup"))) == ([40], 1)
    with pytest.raises(InputError, match="a different request with the id 't'"):
        desk.run(ticket("pay 41"))


def test_one_request_from_several_processes_runs_once(desk):
    results = desk.at_once(*[("run", ticket("pay 10", "refund 20", "pay 30"))] * 4)
    assert [result.to_dict() for result in results] == [results[0].to_dict()] * 4
    assert (results[0].status, desk.bank.paid()) == ("closed", [10, 20, 30])


def test_one_id_with_other_content_from_several_processes_runs_one(desk):
    results = desk.at_once(*[("run", ticket(f"pay {n}")) for n in (1, 2, 3)])
    (won,) = [n for n, result in enumerate(results, 1) if not isinstance(result, InputError)]
    assert desk.bank.paid() == [won]


@pytest.mark.parametrize("id", ["", "x" * 257, 7, None, "\ud800"])
def test_an_unusable_id_is_refused(desk, id):
    with pytest.raises(InputError):
        desk.run(ticket("pay 1", id=id))
    assert desk.bank.keys("lookup") == []


def test_awkward_ids_get_distinct_keys_that_fit_a_header(desk):
    ids = ["a", "a:1", "a%3A1", "A", "é\r\n", "a\1b", "'; --", "?%s", "\U0001f600" * 256]
    assert {desk.run(ticket("refund 1", id=id)).status for id in ids} == {"closed"}
    assert len(desk.bank.paid()) == len(ids)
    assert all(key.isascii() and key.isprintable() for key in desk.bank.keys("refund"))
    with pytest.raises(InputError, match="no NUL"):
        desk.run(ticket(id="a\0b"))


def test_any_text_can_be_the_key_of_a_limit(desk):
    long = random.Random(0).randbytes(9_000).hex()
    for n, order in enumerate(["a\0b", "a\0c", long, f"{long}!"]):
        todo = ["pay 50", "pay 50", "pay 1"]
        steps = desk.run(ticket(*todo, id=f"t{n}", order=order), tools=None).trace
        assert [step.guard_reason for step in steps[1:4]] == [None, None, "limit-reached"]


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("policy", [lambda facts: 1 / 0, lambda facts: sys.exit(3)])
def test_a_policy_that_raises_ends_its_episode(desk, policy, timeout):
    assert desk.run(ticket(), policy=policy, policy_timeout=timeout).reason == "policy-error"
    assert desk.run(ticket()).reason == "policy-error"


def test_a_policy_that_never_returns_is_stopped(desk):
    stopped = threading.Event()

    def spin(facts):
        try:
            while True:
                pass
        finally:
            stopped.set()

    assert desk.run(ticket(), policy=spin, policy_timeout=0.2).reason == "policy-timeout"
    assert stopped.wait(PATIENCE)


def test_a_policy_that_repeats_itself_meets_the_step_limit(desk):
    @dataclass  # So it cannot be hashed.
    class Repeat:
        def __call__(self, facts):
            return Lookup("A")

    assert desk.run(ticket(), policy=Repeat()).reason == "step-limit"
    assert len(desk.bank.keys("lookup")) == 20


def test_a_stop_while_the_policy_thinks_sends_nothing_and_keeps_the_reads(desk):
    def policy(facts):
        if facts.order is None:
            return Lookup("A")
        runtime.stop()
        return Pay("A", 40)

    with desk.runtime() as runtime, pytest.raises(Stopped):
        runtime.run(ticket(), policy)
    assert outcomes(desk.run(ticket())) == ["lookup ok", "close close"]
    assert (len(desk.bank.keys("lookup")), desk.bank.paid()) == (1, [])


def test_mistakes_in_the_tools_are_listed_before_a_journal_is_made(desk):
    def refund(call):
        yield

    tools = {"lookup": lambda: None, "refund": refund, "reconcile_pya": print}
    with pytest.raises(InputError) as raised:
        Runtime(till.task(), tools, desk.journal)
    for mistake in ("define pay(call)", "did you mean 'pay'", "one parameter", "not yield"):
        assert mistake in str(raised.value)
    with pytest.raises(InputError, match="no journal here"):
        desk.waiting()


@pytest.mark.parametrize("option", ["tool_timeout", "attempts", "backoff"])
@pytest.mark.parametrize("value", [-1, float("nan"), float("inf")])
def test_options_out_of_range_are_refused(desk, option, value):
    with pytest.raises(InputError, match="expected a tool_timeout"):
        desk.runtime(**{option: value})
