"""The transitions that every driver shares, fed by hand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import (
    Allow,
    Ask,
    Deny,
    End,
    Instead,
    Keyed,
    Limit,
    Once,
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
