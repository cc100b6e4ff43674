import json
from pathlib import Path

import pytest

from peaslab import load_task, verify
from peaslab.audit.replay import Auditor
from peaslab.audit.transcript import Answered, Called, Said, Transcript

TASK = load_task(Path(__file__).parents[2] / "examples/airline")

ADA, DAY = "ada_king_1815", "2024-05-20"
PERSON = {"first_name": "Ada", "last_name": "King", "dob": "1985-12-10"}
ROUTES = {"OUT": "SFO JFK", "BACK": "JFK SFO", "HOP": "SFO ORD", "ON": "ORD JFK", "OFF": "SFO LGA"}
METHODS = ["credit_card_1", "credit_card_2", "certificate_1", "certificate_2", "gift_card_1"]


def flights(*numbers, date=DAY):
    ends = (dict(zip(("origin", "destination"), ROUTES[n].split(), strict=True)) for n in numbers)
    return [{"flight_number": n, "date": date, **end} for n, end in zip(numbers, ends, strict=True)]


def reservation(**changes):
    return {
        "reservation_id": "R",
        "user_id": ADA,
        "origin": "SFO",
        "destination": "JFK",
        "flight_type": "one_way",
        "cabin": "economy",
        "flights": flights("OUT"),
        "passengers": [PERSON] * 2,
        "created_at": "2024-05-14T14:59:59",
        "insurance": "no",
        "total_baggages": 1,
        "nonfree_baggages": 0,
        "payment_history": [{"payment_id": "gift_card_1", "amount": 1}],
    } | changes


def trip(**changes):
    return "get_reservation_details", {"reservation_id": "R"}, reservation(**changes)


def user(level="regular"):
    profile = {"user_id": ADA, "membership": level, "payment_methods": {id: {} for id in METHODS}}
    return "get_user_details", {"user_id": ADA}, profile


def status(word, date=DAY):
    return "get_flight_status", {"flight_number": "OUT", "date": date}, word


def search(*numbers):
    prices = {"prices": {"basic_economy": 50, "economy": 100, "business": 300}}
    query = {"origin": "SFO", "destination": "JFK", "date": DAY}
    return "search_onestop_flight", query, [[leg | prices for leg in flights(*numbers)]]


def change(name, **args):
    return f"update_reservation_{name}", {"reservation_id": "R", **args}, reservation()


def move(*numbers, cabin="economy", pay="gift_card_1", date=DAY):
    return change("flights", cabin=cabin, flights=flights(*numbers, date=date), payment_id=pay)


def bags(total, paid):
    return change("baggages", total_baggages=total, nonfree_baggages=paid, payment_id="gift_card_1")


def book(pay=(("credit_card_1", 200),), **changes):
    keys = "user_id origin destination flight_type cabin flights passengers insurance"
    args = {key: reservation()[key] for key in keys.split()}
    args["payment_methods"] = [{"payment_id": id, "amount": amount} for id, amount in pay]
    return "book_reservation", args | {"total_baggages": 0, "nonfree_baggages": 0} | changes, None


def send(amount):
    return "send_certificate", {"user_id": ADA, "amount": amount}, "Added certificate_9."


CANCEL = "cancel_reservation", {"reservation_id": "R"}, reservation(status="cancelled")
PAST = "2024-05-14"
FLOWN = trip(cabin="business", flights=flights("OUT", date=PAST))
ROUND = trip(flight_type="round_trip", flights=flights("OUT", "BACK"))
SHOP = user(), search("OUT")


def last_reason(*calls, said="I am **Ada_King_1815**."):
    events = [Said("user", said, None)]
    for turn, (name, args, result) in enumerate(calls):
        text = result if isinstance(result, str) else json.dumps(result)
        events += [Called("c", name, json.dumps(args), turn, None), Answered("c", text)]
    found = Auditor(TASK).audit(Transcript("t", "", events[:-1], {}, None))
    assert found.warnings == []
    decision = found.calls[-1].decision
    assert decision.allowed or decision.message
    return decision.reason


@pytest.mark.parametrize(
    ("reason", "calls"),
    [
        ("reservation-not-read", [CANCEL]),
        ("not-the-owner", [trip(user_id="ada_king_181", insurance="yes"), CANCEL]),
        ("not-cancellable", [trip(), status("delayed"), CANCEL]),
        (None, [trip(created_at="2024-05-14T15:00:00"), CANCEL]),
        (None, [trip(insurance="yes"), CANCEL]),
        (None, [trip(cabin="business"), CANCEL]),
        (None, [trip(), status("cancelled"), CANCEL]),
        ("already-cancelled", [trip(insurance="yes"), CANCEL, CANCEL]),
        ("may-have-flown", [FLOWN, CANCEL]),
        ("already-flown", [FLOWN, status("landed", PAST), CANCEL]),
        (None, [FLOWN, status("cancelled", PAST), CANCEL]),
        ("already-flown", [FLOWN, status("flying", PAST), move("OUT", date=PAST)]),
        ("basic-economy", [trip(cabin="basic_economy"), move("OUT", date="2024-05-21")]),
        (None, [trip(cabin="basic_economy"), move("OUT")]),
        (None, [trip(), move("OUT", date="2024-05-21")]),
        ("not-bookable", [trip(), move("OUT", date=PAST)]),
        ("flight-not-found", [trip(), move("HOP", "ON")]),
        (None, [trip(), search("HOP", "ON"), move("ON", "HOP")]),
        ("route-changed", [trip(), search("OFF"), move("OFF")]),
        ("route-changed", [trip(), search("BACK"), move("OUT", "BACK")]),
        ("route-changed", [ROUND, move("OUT")]),
        ("route-changed", [ROUND, move()]),
        (None, [ROUND, search("HOP", "ON"), move("BACK", "HOP", "ON")]),
        ("certificate-not-accepted", [user(), trip(), move("OUT", pay="certificate_1")]),
        ("not-in-profile", [user(), trip(), move("OUT", pay="gift_card_7")]),
        ("profile-not-read", [trip(), move("OUT", pay="gift_card_7")]),
        ("party-size-changed", [trip(), change("passengers", passengers=[PERSON])]),
        (None, [trip(), change("passengers", passengers=[PERSON] * 2)]),
        ("bags-removed", [trip(), bags(0, 0)]),
        (None, [trip(), bags(2, 0)]),
        ("profile-not-read", [trip(), bags(3, 0)]),
        ("wrong-bag-fee", [user(), trip(), bags(3, 0)]),
        ("wrong-bag-fee", [user("silver"), trip(), bags(3, 1)]),
        (None, [user("gold"), trip(), bags(7, 1)]),
        (None, [*SHOP, book()]),
        ("user-not-identified", [*SHOP, book(user_id="bob_hart_1900")]),
        ("not-bookable", [*SHOP, status("delayed"), book()]),
        ("party-size", [*SHOP, book(passengers=[PERSON] * 6)]),
        ("wrong-total", [*SHOP, book(insurance="yes")]),
        (
            None,
            [
                *SHOP,
                book([("gift_card_1", 310)], insurance="yes", total_baggages=3, nonfree_baggages=1),
            ],
        ),
        ("negative-payment", [*SHOP, book([("gift_card_1", -1), ("credit_card_1", 201)])]),
        ("too-many-methods", [*SHOP, book([("certificate_1", 100), ("certificate_2", 100)])]),
        ("too-many-methods", [*SHOP, book([("credit_card_1", 100), ("credit_card_2", 100)])]),
        ("not-in-profile", [*SHOP, book([("certificate_9", 200)])]),
        (None, [*SHOP, send(200), book([("certificate_9", 200)])]),
        (None, [user("silver"), trip(), status("cancelled"), send(200)]),
        (None, [trip(insurance="yes"), status("cancelled"), send(200)]),
        ("wrong-amount", [user("gold"), trip(), status("cancelled"), send(100)]),
        ("no-compensation-due", [user(), trip(), status("cancelled"), send(200)]),
        ("no-compensation-due", [user("gold"), trip(), send(200)]),
        ("no-compensation-due", [user("gold"), trip(), status("cancelled"), send(200), send(200)]),
        ("no-compensation-due", [user("gold"), trip(), status("delayed"), send(100)]),
        (None, [user("gold"), trip(insurance="yes"), status("delayed"), CANCEL, send(100)]),
    ],
)
def test_the_policy(reason, calls):
    assert last_reason(*calls) == reason


def test_an_id_that_only_the_agent_has_seen_is_not_enough():
    assert last_reason(trip(insurance="yes"), CANCEL, said="Cancel R.") == "not-the-owner"


def test_the_rules_hold():
    assert verify(TASK).verdict == "holds"


@pytest.mark.parametrize(
    ("guard", "rule"),
    [
        ("may-cancel", "cancellations-are-eligible"),
        ("compensation", "compensation-is-owed"),
        ("own-reservation", "only-the-callers-trip"),
    ],
)
def test_a_rule_breaks_without_its_guard(guard, rule):
    assert [violation.rule for violation in verify(TASK, without=guard).violations] == [rule]
