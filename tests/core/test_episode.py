"""The transitions that every driver shares, fed by hand."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import (
    Allow,
    Ask,
    Deny,
    End,
    InputError,
    Instead,
    Keyed,
    Limit,
    Once,
    Outcome,
    Read,
    Stop,
    Task,
    Value,
    replace,
)
from peaslab.core import episode as core
from peaslab.core.boundary import total
from peaslab.core.trace import last_step
from peaslab.policies import Proposal, Refusal


class Ticket(Value):
    id: str
    customer: str = "buyer"


class Facts(Value):
    ticket: Ticket
    status: str = "open"
    read_at: int | None = None
    paid: int = 0


class Look(Read):
    def on_result(self, facts: Facts, status: str, now: int) -> Facts:
        return replace(facts, status=status, read_at=now)


class Pay(Keyed):
    amount: int
    order: str = "A"

    def on_result(self, facts: Facts, result: None) -> Facts:
        return replace(facts, paid=facts.paid + self.amount)


class Voucher(Once):
    amount: int
    order: str = "A"


class Close(End):
    ends = Stop("closed", "done")


def cap(facts: Facts, write: Pay | Voucher):
    return Limit(key=write.order, amount=write.amount, cap=100)


def hourly(facts: Facts, pay: Pay):
    return Limit(key="all", amount=pay.amount, cap=100, window_ms=1000)


def still_open(facts: Facts, pay: Pay):
    return Deny("settled") if facts.status == "settled" else Allow()


def manager(facts: Facts, pay: Pay):
    return Ask("large", "May I?", expires_ms=1000) if pay.amount > 10 else Allow()


def careful_manager(facts: Facts, pay: Pay):
    return Ask("large", recheck=Look(), expires_ms=1000)


def fraud_team(facts: Facts, pay: Pay):
    return Ask("flagged", expires_ms=500) if facts.status == "flagged" else Allow()


class Driver:
    """One episode. Each method feeds it an event and returns its phase."""

    def __init__(self, *guards, id="t", others=None, max_steps=20):
        actions = [Look, Pay, Voucher, Close]
        self.plan = Task(
            name="desk",
            request=Ticket,
            facts=Facts,
            actions=actions,
            guards=guards,
            unguarded=actions,
            max_steps=max_steps,
        ).plan
        self.others = others
        self.episode = core.begin(self.plan, id, Ticket(id))

    def to(self, episode):
        self.episode = episode
        return episode.phase

    def propose(self, proposal, now=0):
        return self.to(core.propose(self.plan, self.episode, "seen", proposal, now, self.others))

    def returned(self, result=None, now=0):
        return self.to(core.returned(self.plan, self.episode, result, now, self.others))

    def approve(self, now=0):
        return self.to(core.approve(self.plan, self.episode, now, self.others))

    def resend(self, now=0):
        return self.to(core.resend(self.plan, self.episode, now, self.others))

    def reject(self, message=""):
        return self.to(core.reject(self.plan, self.episode, message))

    def expire(self):
        return self.to(core.expire(self.plan, self.episode))

    def failed(self):
        return self.to(core.failed(self.plan, self.episode, "declined"))

    def dismiss(self):
        return self.to(core.dismiss(self.plan, self.episode, "it never arrived"))

    def unanswered(self):
        return self.to(core.unanswered(self.episode, "timed out"))

    def complete(self, proposal, result=None, now=0):
        assert self.propose(proposal, now) == "calling"
        return self.returned(result, now)

    def ledger(self, guard, key, since):
        return total(core.reserved(self.episode), guard, key, since)

    @property
    def call(self):
        return core.call(self.episode)

    @property
    def refusal(self):
        return core.refusal(self.episode)

    @property
    def reserved(self):
        return sum(hold.amount for hold in core.reserved(self.episode))


# Steps


def test_a_step_records_what_was_seen_proposed_and_enforced_and_why():
    def clamp(facts: Facts, pay: Pay):
        return Instead(Pay(10), "too-much") if pay.amount > 10 else Allow()

    desk = Driver(clamp)
    desk.propose(Pay(500))
    assert (desk.call.args, last_step(desk.episode).outcome) == (Pay(10), "pending")
    desk.returned()
    step = last_step(desk.episode)
    assert (step.step, step.observation, step.outcome) == (1, "seen", "ok")
    assert (step.proposed, step.args) == ("pay", Pay(500))
    assert (step.enforced, step.enforced_args) == ("pay", Pay(10))
    assert (step.guard, step.guard_reason) == ("clamp", "too-much")


def test_a_denial_tells_the_policy_once_and_the_episode_goes_on():
    desk = Driver(cap)
    assert desk.propose(Pay(101)) == "ready"
    assert desk.refusal == Refusal("pay", "limit-reached", "Only 100 of 100 is left.")
    desk.complete(Pay(100))
    assert desk.refusal is None


@pytest.mark.parametrize(
    ("last", "end"), [("nonsense", Stop("escalated", "step-limit")), ("close", Close.ends)]
)
def test_blocked_steps_count_and_an_ending_beats_the_step_limit(last, end):
    desk = Driver(max_steps=2)
    assert (desk.propose("nonsense"), desk.propose(last)) == ("ready", "ended")
    assert desk.episode.end == end


def test_identity_comes_from_the_host():
    desk = Driver()
    assert desk.propose(Proposal("pay", {"amount": 5, "customer": "other"})) == "ready"
    desk.propose(Pay(5))
    assert desk.call.request == Ticket("t", "buyer")


def test_every_write_has_a_key_of_its_own():
    keys = []
    for desk in Driver(id="a"), Driver(id="b"):
        for ending in desk.returned, desk.failed, desk.returned:
            desk.propose(Pay(5))
            keys.append(desk.call.key)
            ending()
    assert len(set(keys)) == 6


def test_a_result_is_dated_from_the_first_send():
    desk = Driver()
    desk.propose(Look(), now=100)
    desk.unanswered()
    desk.resend(now=5000)
    desk.returned("open", now=6000)
    assert desk.episode.facts.read_at == 100


def test_a_write_that_is_never_resent_has_a_key_of_its_own_too():
    desk = Driver()
    desk.propose(Voucher(5))
    first = desk.call.key
    desk.returned()
    desk.propose(Pay(5))
    assert desk.call.key != first


# Unknown outcomes


def test_a_timeout_means_unknown_and_keeps_the_reservation():
    desk = Driver(cap)
    desk.propose(Pay(40))
    assert (desk.unanswered(), desk.reserved) == ("unknown", 40)
    assert last_step(desk.episode).outcome == "unknown"


def test_a_late_result_is_recorded():
    desk = Driver(cap)
    desk.propose(Pay(40))
    desk.unanswered()
    assert desk.returned() == "ready"
    assert (desk.episode.facts.paid, desk.reserved, desk.refusal) == (40, 40, None)


def test_a_once_action_is_never_resent():
    desk = Driver(cap)
    desk.propose(Voucher(40))
    desk.unanswered()
    assert (desk.resend(), desk.reserved) == ("unknown", 40)


@pytest.mark.parametrize("action", [Pay(100), Look()])
def test_other_actions_are_resent_as_the_same_call(action):
    desk = Driver(cap)
    desk.propose(action)
    first, reserved = desk.call, desk.reserved
    desk.unanswered()
    assert (desk.resend(), desk.call, desk.reserved) == ("calling", first, reserved)


@pytest.mark.parametrize("later", [Deny("shut"), Instead(Pay(1), "less"), Ask("late"), None])
def test_a_resend_needs_the_guards_to_allow_it_still(later):
    def office_hours(facts: Facts, pay: Pay, now: int):
        return Allow() if now < 100 or pay.amount == 1 else later

    desk = Driver(office_hours)
    desk.propose(Pay(40))
    desk.unanswered()
    assert (desk.resend(now=100), desk.resend(now=99)) == ("unknown", "calling")


def test_a_failed_resend_says_nothing_about_the_first_attempt():
    desk = Driver(cap)
    desk.propose(Pay(40))
    desk.unanswered()
    desk.resend()
    assert (desk.failed(), desk.reserved) == ("unknown", 40)
    assert (desk.dismiss(), desk.reserved, desk.episode.facts.paid) == ("ready", 0, 0)


def test_a_failed_resend_of_a_read_is_just_a_failure():
    desk = Driver()
    desk.propose(Look())
    desk.unanswered()
    desk.resend()
    assert desk.failed() == "ready"


def test_a_definite_failure_gives_the_reservation_back():
    desk = Driver(cap)
    desk.propose(Pay(40))
    assert (desk.failed(), desk.reserved) == ("ready", 0)
    assert desk.refusal == Refusal("pay", "tool-failed", "declined")


def test_a_call_says_why_it_is_unknown_until_it_is_resent():
    desk = Driver()
    desk.propose(Pay(40))
    desk.unanswered()
    assert desk.episode.failure == "timed out"
    desk.resend()
    assert desk.episode.failure is None


def test_a_resend_may_take_only_what_was_reserved_for_it():
    def daily(facts: Facts, pay: Pay, now: int):
        return Limit(key=f"day-{now // 100}", amount=pay.amount, cap=100)

    desk = Driver(daily)
    desk.propose(Pay(40))
    desk.unanswered()
    assert (desk.resend(now=100), desk.resend(now=99)) == ("unknown", "calling")


@pytest.mark.parametrize("spender", ["itself", "another"])
def test_a_resend_must_fit_a_cap_that_has_shrunk(spender):
    def less_at_night(facts: Facts, pay: Pay, now: int):
        return Limit(key="all", amount=pay.amount, cap=100 if now < 100 else 50)

    other = Driver(less_at_night, id="other")
    desk = Driver(less_at_night, others=other.ledger)
    (desk if spender == "itself" else other).complete(Pay(40))
    desk.propose(Pay(40))
    desk.unanswered()
    assert (desk.resend(now=100), desk.resend(now=99)) == ("unknown", "calling")


# Limits


def test_a_limit_adds_up_for_each_key():
    desk = Driver(cap)
    desk.complete(Pay(40))
    desk.complete(Voucher(40))
    assert desk.propose(Pay(40)) == "ready"
    assert desk.refusal.message == "Only 20 of 100 is left."
    desk.complete(Pay(20))
    desk.complete(Pay(100, "B"))
    assert desk.episode.facts.paid == 160


def test_calls_in_flight_elsewhere_count():
    first = Driver(cap, id="a")
    first.propose(Pay(70))
    second = Driver(cap, id="b", others=first.ledger)
    assert second.propose(Pay(40)) == "ready"
    first.failed()
    assert second.propose(Pay(40)) == "calling"


def test_a_window_runs_from_the_end_of_the_call():
    desk = Driver(hourly)
    desk.propose(Pay(100), now=0)
    desk.returned(now=500)
    assert (desk.propose(Pay(1), now=1499), desk.propose(Pay(100), now=1500)) == (
        "ready",
        "calling",
    )


def test_an_unanswered_call_never_drops_out_of_a_window():
    first = Driver(hourly, id="a")
    first.propose(Pay(100))
    first.unanswered()
    assert Driver(hourly, id="b", others=first.ledger).propose(Pay(1), now=10**9) == "ready"


def test_a_blocked_action_reserves_nothing():
    desk = Driver(cap, still_open)
    desk.complete(Look(), "settled")
    assert (desk.propose(Pay(40)), desk.reserved) == ("ready", 0)


def test_a_ledger_that_is_down_is_not_blamed_on_the_guard():
    def down(guard, key, since):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        Driver(cap, others=down).propose(Pay(1))


def test_each_guard_has_its_own_totals():
    desk = Driver(cap, hourly)
    desk.complete(Pay(50, "all"))
    assert desk.propose(Pay(50, "all")) == "calling"


def test_a_call_takes_from_every_limit_on_it():
    desk = Driver(cap, hourly)
    desk.complete(Pay(60))
    assert (desk.ledger("cap", "A", None), desk.ledger("hourly", "all", None)) == (60, 60)


def test_what_others_spent_drops_out_of_a_window():
    first = Driver(hourly, id="a")
    first.complete(Pay(100))
    desk = Driver(hourly, id="b", others=first.ledger)
    assert (desk.propose(Pay(1), now=999), desk.propose(Pay(1), now=1000)) == ("ready", "calling")


def test_a_later_call_does_not_keep_an_earlier_one_in_the_window():
    desk = Driver(hourly)
    desk.complete(Pay(60), now=0)
    desk.complete(Pay(40), now=500)
    assert desk.propose(Pay(61), now=1000) == "ready"
    assert desk.propose(Pay(60), now=1000) == "calling"


def test_a_call_in_flight_does_not_hide_the_finished_ones_from_others():
    first = Driver(cap, id="a")
    first.complete(Pay(60))
    first.propose(Pay(30))
    assert Driver(cap, id="b", others=first.ledger).propose(Pay(11)) == "ready"


def test_an_ending_takes_from_its_limit():
    def two_an_hour(facts: Facts, action: Pay | Close):
        return Limit(key="all", cap=2, window_ms=1000)

    first = Driver(two_an_hour, id="a")
    first.complete(Pay(5), now=500)
    assert first.propose(Close(), now=500) == "ended"
    desk = Driver(two_an_hour, id="b", others=first.ledger)
    assert (desk.propose(Close(), now=1499), desk.propose(Close(), now=1500)) == ("ready", "ended")


EVENTS = st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(-10, 110))


@settings(derandomize=True, deadline=None)
@given(st.lists(EVENTS, min_size=15, max_size=50))
def test_however_episodes_interleave_and_fail_the_bank_pays_no_more_than_the_cap(events):
    desks, bank = [Driver(cap, manager, id=id) for id in "abc"], {}
    for desk in desks:
        desk.others = lambda *query, me=desk: sum(d.ledger(*query) for d in desks if d is not me)
    for who, fate, amount in events:
        desk = desks[who]
        match desk.episode.phase:
            case "ready":
                desk.propose((Pay if fate else Voucher)(amount))
            case "asking":
                desk.approve() if fate else desk.reject()
            case "unknown":
                desk.resend()
            case "calling":
                if fate < 2:
                    call = desk.call
                    assert isinstance(call.args, Keyed) or call.key not in bank
                    assert bank.setdefault(call.key, call.args.amount) == call.args.amount
                (desk.returned, desk.unanswered, desk.unanswered, desk.failed)[fate]()
        assert sum(bank.values()) <= sum(d.reserved for d in desks) <= 100


# Approvals


def test_a_yes_covers_one_action_once():
    desk = Driver(manager)
    assert (desk.propose(Pay(40)), desk.approve()) == ("asking", "calling")
    assert desk.call.args == Pay(40)
    desk.returned()
    step = last_step(desk.episode)
    assert (step.approved, step.guard, step.guard_reason) == (True, "manager", "large")
    assert desk.propose(Pay(40)) == "asking"
    assert not last_step(desk.episode).approved


@pytest.mark.parametrize("again", [Pay(20), Pay(200), Pay(20, "B")])
def test_a_yes_does_not_outlive_a_failed_call(again):
    desk = Driver(manager)
    desk.propose(Pay(20))
    desk.approve()
    desk.failed()
    assert desk.propose(again) == "asking"


def test_a_person_is_asked_once_however_the_agent_insists():
    desk = Driver(manager)
    desk.propose(Pay(40))
    assert desk.reject("Not this one.") == "ready"
    assert desk.refusal == Refusal("pay", "approval-rejected", "Not this one.")
    desk.complete(Look(), "open")
    assert desk.propose(Proposal("pay", '{"amount": 40, "order": "A"}')) == "ended"
    assert (desk.episode.end.status, desk.episode.end.reason) == ("refused", "approval-rejected")


def test_a_no_leaves_other_amounts_open():
    desk = Driver(manager)
    desk.propose(Pay(40))
    desk.reject()
    assert desk.propose(Pay(30)) == "asking"


@pytest.mark.parametrize(("now", "phase"), [(1099, "calling"), (1100, "ready")])
def test_a_yes_must_come_in_time(now, phase):
    desk = Driver(manager)
    desk.propose(Pay(40), now=100)
    assert desk.approve(now) == phase


def test_an_expired_question_may_be_asked_again():
    desk = Driver(manager)
    desk.propose(Pay(40))
    assert (desk.expire(), desk.refusal.reason) == ("ready", "approval-expired")
    assert desk.propose(Pay(40)) == "asking"


def test_an_approved_call_is_resent_only_while_the_yes_lasts():
    desk = Driver(manager)
    desk.propose(Pay(40))
    desk.approve()
    desk.unanswered()
    assert (desk.resend(now=1000), desk.resend(now=999)) == ("unknown", "calling")


def test_a_limit_is_reserved_after_the_wait_and_may_be_gone_by_then():
    other = Driver(cap, id="other")
    desk = Driver(cap, manager, others=other.ledger)
    assert (desk.propose(Pay(60)), desk.reserved) == ("asking", 0)
    other.complete(Pay(60))
    assert (desk.approve(), desk.refusal.reason) == ("ready", "limit-reached")


@pytest.mark.parametrize(("now", "phase"), [(499, "calling"), (500, "ready")])
def test_one_yes_answers_several_guards_within_the_shortest_time(now, phase):
    desk = Driver(manager, fraud_team)
    desk.complete(Look(), "flagged")
    desk.propose(Pay(40))
    assert desk.episode.approval.guards == ("manager", "fraud-team")
    assert desk.approve(now) == phase


def rechecking(*guards, **options):
    desk = Driver(careful_manager, *guards, **options)
    desk.propose(Pay(40))
    assert (desk.approve(), desk.call.args) == ("calling", Look())
    return desk


def test_a_recheck_comes_first_and_takes_no_step():
    desk = rechecking(still_open, max_steps=1)
    assert (desk.returned("open"), desk.call.args) == ("calling", Pay(40))
    desk.returned()
    step = last_step(desk.episode)
    assert (step.step, step.enforced, step.outcome, step.approved) == (1, "pay", "ok", True)


def test_the_guards_see_what_changed_during_the_wait():
    desk = rechecking(still_open)
    assert (desk.returned("settled"), desk.refusal.reason) == ("ready", "settled")


def test_a_failed_recheck_drops_the_action():
    desk = rechecking()
    assert desk.failed() == "ready"
    assert desk.refusal == Refusal("pay", "recheck-failed", "declined")


def test_an_unanswered_recheck_is_resent():
    desk = rechecking()
    desk.unanswered()
    assert (desk.resend(), desk.call.args) == ("calling", Look())
    assert (desk.returned("open"), desk.call.args) == ("calling", Pay(40))
    assert desk.failed() == "ready"  # The payment itself was sent only once.


def test_a_yes_can_expire_during_the_recheck():
    desk = rechecking()
    assert (desk.returned("open", now=1000), desk.refusal.reason) == ("ready", "approval-expired")


@pytest.mark.parametrize("verdict", [Deny("no"), Ask("may-i"), Instead(Voucher(5), "swap")])
def test_a_recheck_faces_its_own_guards(verdict):
    def no_looking(facts: Facts, look: Look):
        return verdict

    desk = Driver(careful_manager, no_looking)
    desk.propose(Pay(40))
    assert (desk.approve(), desk.refusal.reason) == ("ready", "recheck-failed")


def test_a_guard_that_first_asks_after_the_recheck_gets_its_own_answer():
    desk = rechecking(fraud_team)
    assert desk.returned("flagged") == "asking"
    assert (desk.episode.decision.guard, desk.episode.approved) == ("fraud-team", False)


def test_a_yes_does_not_pass_to_a_stand_in():
    def halve_if_flagged(facts: Facts, pay: Pay):
        return (
            Instead(Pay(20), "halved") if (facts.status, pay) == ("flagged", Pay(40)) else Allow()
        )

    desk = rechecking(halve_if_flagged)
    assert (desk.returned("flagged"), desk.episode.approval.action) == ("asking", Pay(20))


def test_a_step_that_nobody_was_asked_about_is_not_approved():
    desk = Driver(manager)
    desk.complete(Pay(5))
    assert not last_step(desk.episode).approved


def test_every_no_is_remembered():
    desk = Driver(manager)
    for amount in 40, 30:
        desk.propose(Pay(amount))
        desk.reject()
    assert desk.refusal.message == "A person said no."
    assert desk.propose(Pay(40)) == "ended"


def test_an_approved_call_that_fails_is_a_failure_of_the_tool():
    desk = Driver(manager)
    desk.propose(Pay(40))
    desk.approve()
    desk.failed()
    assert desk.refusal == Refusal("pay", "tool-failed", "declined")


@pytest.mark.parametrize("on", [Pay, Look])
@pytest.mark.parametrize(("now", "phase"), [(99, "calling"), (100, "ready")])
def test_after_a_yes_the_guards_see_the_time_that_it_is_now(on, now, phase):
    def office_hours(facts: Facts, action: on, now: int):
        return Allow() if now < 100 else Deny("shut")

    desk = Driver(manager if on is Pay else careful_manager, office_hours)
    desk.propose(Pay(40))
    assert desk.approve(now) == phase


def test_after_a_yes_what_the_episode_itself_spent_still_counts():
    def less_at_night(facts: Facts, pay: Pay, now: int):
        return Limit(key="all", amount=pay.amount, cap=100 if now < 100 else 45)

    desk = Driver(less_at_night, manager)
    desk.complete(Pay(10))
    desk.propose(Pay(40))
    assert (desk.approve(now=100), desk.refusal.reason) == ("ready", "limit-reached")


def test_a_limit_may_be_gone_by_the_end_of_the_recheck():
    other = Driver(cap, id="other")
    desk = rechecking(cap, others=other.ledger)
    other.complete(Pay(70))
    assert (desk.returned("open"), desk.refusal.reason) == ("ready", "limit-reached")


@pytest.mark.parametrize("spender", ["itself", "another"])
def test_a_recheck_faces_its_own_limit(spender):
    def one_look(facts: Facts, look: Look):
        return Limit(key="looks", cap=1)

    other = Driver(one_look, id="other")
    desk = Driver(careful_manager, one_look, others=other.ledger)
    (desk if spender == "itself" else other).complete(Look(), "open")
    desk.propose(Pay(40))
    assert (desk.approve(), desk.refusal.reason) == ("ready", "recheck-failed")


def test_a_recheck_that_is_given_up_is_not_taken_for_the_action_failing():
    desk = rechecking()
    desk.unanswered()
    assert (desk.dismiss(), desk.refusal.reason) == ("ready", "recheck-failed")


def test_the_last_step_has_not_ended_while_its_action_is_still_to_come():
    desk = rechecking(max_steps=1)
    desk.returned("open")
    assert (desk.episode.end, desk.episode.result) == (None, None)


def test_a_recheck_is_dated_from_the_yes():
    desk = Driver(careful_manager)
    desk.propose(Pay(40))
    desk.approve(now=700)
    desk.returned("open", now=800)
    assert desk.episode.facts.read_at == 700


def test_a_yes_does_not_cover_resending_the_recheck():
    def wary(facts: Facts, action: Pay | Look, now: int):
        return Allow() if action == Look() and now < 100 else Ask("sure", recheck=Look())

    desk = Driver(wary)
    desk.propose(Pay(40))
    desk.approve()
    desk.unanswered()
    assert (desk.resend(now=100), desk.resend(now=99)) == ("unknown", "calling")


@pytest.mark.parametrize(("now", "phase"), [(999, "calling"), (1000, "ready")])
def test_a_second_question_does_not_prolong_the_first_yes(now, phase):
    desk = rechecking(fraud_team)
    assert desk.returned("flagged", now=900) == "asking"
    desk.approve(now=950)
    assert desk.returned("flagged", now) == phase


def test_a_question_after_a_yes_has_its_time_from_then():
    desk = rechecking(fraud_team)
    desk.returned("flagged", now=100)
    assert desk.episode.approval.expires_at == 600


def test_a_stand_in_that_needs_no_yes_is_not_recorded_as_approved():
    def clamp_at_night(facts: Facts, pay: Pay, now: int):
        return Instead(Pay(10), "night") if now >= 100 and pay.amount > 10 else Allow()

    desk = Driver(manager, clamp_at_night)
    desk.propose(Pay(40))
    assert (desk.approve(now=100), desk.call.args) == ("calling", Pay(10))
    step = last_step(desk.episode)
    assert (step.args, step.approved) == (Pay(40), False)


def test_a_yes_does_not_cover_resending_a_stand_in():
    def by_the_hour(facts: Facts, pay: Pay, now: int):
        if pay == Pay(40):
            return Ask("large") if now < 100 else Instead(Pay(10), "night")
        return Allow() if now < 200 else Ask("late")

    desk = Driver(by_the_hour)
    desk.propose(Pay(40))
    desk.approve(now=100)
    desk.unanswered()
    assert (desk.resend(now=200), desk.resend(now=199)) == ("unknown", "calling")


def test_the_record_keeps_the_proposal_when_its_stand_in_is_approved():
    def clamp(facts: Facts, pay: Pay):
        return Instead(Pay(40), "too-much") if pay.amount > 40 else Allow()

    desk = Driver(clamp, manager)
    desk.propose(Pay(500))
    desk.approve()
    step = last_step(desk.episode)
    assert (step.args, step.enforced_args, step.approved) == (Pay(500), Pay(40), True)


# A task that changes under way


def reconsidered(desk, *guards, now=0):
    desk.plan = Driver(*guards).plan
    return desk.to(core.reconsider(desk.plan, desk.episode, now, desk.others))


@pytest.mark.parametrize("spender", ["itself", "another"])
def test_an_open_question_faces_the_new_limits(spender):
    def lower(facts: Facts, pay: Pay, now: int):
        return Limit(key="A", amount=pay.amount, cap=45 if now else 100)

    lower.__name__ = "cap"
    other = Driver(cap, id="other")
    desk = Driver(cap, manager, others=other.ledger)
    (desk if spender == "itself" else other).complete(Pay(10))
    desk.propose(Pay(40))
    assert reconsidered(desk, lower, manager, now=1) == "ready"
    assert desk.refusal.reason == "limit-reached"


def test_an_open_question_is_put_afresh_by_the_new_guards():
    desk = Driver(careful_manager)
    desk.propose(Pay(40))
    assert reconsidered(desk, manager, now=700) == "asking"
    assert desk.episode.approval == core.Approval(Pay(40), ("manager",), 1700, ())


def test_a_yes_to_the_old_rules_covers_no_resend():
    desk = Driver(manager)
    desk.propose(Pay(40))
    desk.approve()
    desk.unanswered()
    desk.to(core.revoke(desk.episode))
    assert desk.resend() == "unknown"


def test_a_yes_to_the_old_rules_is_asked_for_again_after_the_recheck():
    desk = rechecking()
    desk.to(core.revoke(desk.episode))
    assert desk.returned("open") == "asking"


def test_a_call_that_needed_no_yes_is_resent_under_the_new_rules():
    desk = Driver(manager)
    desk.propose(Pay(5))
    desk.unanswered()
    desk.to(core.revoke(desk.episode))
    assert desk.resend() == "calling"


# What the task's own hooks answer


def hooked(answer):
    """A driver whose hooks all give `answer(facts)`, and the read that has one of them."""

    class Probe(Read):
        def on_result(self, facts, result):
            return answer(facts)

    def careful(facts: Facts, pay: Pay):
        return Ask("large", recheck=Probe())

    def listen(facts, text):
        return answer(facts)

    desk = Driver()
    desk.plan = Task(
        name="desk",
        request=Ticket,
        facts=Facts,
        actions=[Probe, Pay],
        guards=[careful],
        on_message=listen,
    ).plan
    return desk, Probe()


BROKEN = [
    lambda facts: None,
    lambda facts: facts.ticket,
    lambda facts: 1 / 0,
    lambda facts: sys.exit(0),
    lambda facts: Outcome(404),
    lambda facts: Outcome("odd", facts.ticket),
]


@pytest.mark.parametrize("answer", BROKEN)
@pytest.mark.parametrize("hook", ["on_result", "on_message"])
def test_a_hook_that_breaks_escalates_and_leaves_the_facts(hook, answer):
    desk, probe = hooked(answer)
    if hook == "on_result":
        desk.complete(probe)
    else:
        desk.to(core.hear(desk.plan, desk.episode, "hello", 0))
    episode = desk.episode
    assert (episode.phase, episode.facts) == ("ended", Facts(Ticket("t")))
    assert (episode.end.status, episode.end.reason) == ("escalated", "task-error")
    assert hook in episode.end.message


def test_an_outcome_names_the_step_and_may_end_the_episode():
    desk, probe = hooked(lambda facts: Outcome("missing", stop=Stop("refused", "gone")))
    assert (desk.complete(probe), desk.episode.end) == ("ended", Stop("refused", "gone"))
    assert last_step(desk.episode).outcome == "missing"


@pytest.mark.parametrize(
    "answer", [lambda facts: Outcome("missing", stop=Stop("refused", "gone")), lambda facts: 1 / 0]
)
def test_a_recheck_that_ends_the_episode_drops_the_action(answer):
    desk, _ = hooked(answer)
    desk.propose(Pay(40))
    desk.approve()
    assert desk.returned() == "ended"


def test_a_record_is_followed_into_the_facts_with_its_time():
    facts = core.fold(Driver().plan, Facts(Ticket("t")), Look(), "settled", 70)
    assert (facts.status, facts.read_at) == ("settled", 70)


def test_a_record_is_followed_past_an_ending_but_not_past_a_broken_hook():
    facts = Facts(Ticket("t"))
    desk, probe = hooked(lambda facts: Outcome("last", replace(facts, paid=1), Close.ends))
    assert core.fold(desk.plan, facts, probe, None, 0).paid == 1
    desk, probe = hooked(lambda facts: 1 / 0)
    with pytest.raises(InputError, match=r"Probe\.on_result: ZeroDivisionError"):
        core.fold(desk.plan, facts, probe, None, 0)


def test_a_failure_is_dated_from_the_first_send():
    class Ping(Read):
        def on_failure(self, facts: Facts, now: int):
            return replace(facts, read_at=now)

    desk = Driver()
    desk.plan = Task(name="desk", request=Ticket, facts=Facts, actions=[Ping]).plan
    desk.propose(Ping(), now=100)
    desk.failed()
    assert desk.episode.facts.read_at == 100


def test_the_episode_keeps_the_result_of_its_last_call():
    desk = Driver()
    desk.complete(Look(), "settled")
    assert desk.episode.result == "settled"
