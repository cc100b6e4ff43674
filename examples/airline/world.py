"""A small airline to verify cancellation and compensation in: one trip, on one flight.

Its tools check no more than the real ones do. The rules are written from the policy again, in
terms of what is true, and share no code with the guards.
"""

from collections.abc import Iterator
from datetime import timedelta

from actions import (
    BookReservation,
    Calculate,
    CancelReservation,
    GetFlightStatus,
    GetReservationDetails,
    GetUserDetails,
    ListAllAirports,
    SearchDirectFlight,
    SearchOnestopFlight,
    SendCertificate,
    TransferToHumanAgents,
    UpdateReservationBaggages,
    UpdateReservationFlights,
    UpdateReservationPassengers,
)
from records import (
    NOW,
    Cabin,
    Chat,
    Flight,
    Leg,
    Membership,
    Passenger,
    Payment,
    PaymentMethod,
    Reservation,
    Status,
    User,
    YesNo,
)

from peaslab import Failed, Start, Value, World, always, replace, sometimes

CALLER, TRIP, CARD = "ada_king_1815", "TRIP01", "credit_card_1"
FLIGHT = Flight("HAT001", NOW.date())
PARTY = (Passenger("Ada", "King", "1985-12-10"), Passenger("Will", "King", "1985-02-21"))


class Case(Value):
    id: str
    status: Status = "on time"
    membership: Membership = "regular"
    cabin: Cabin = "economy"
    insurance: YesNo = "no"
    hours_old: int = 25
    owner: str = CALLER


class Airline(Value):
    """One user's trip for two, and the certificates that have been sent."""

    case: Case
    trip: Reservation
    changed: bool = False
    certificates: tuple[SendCertificate, ...] = ()


def start(case: Case) -> Start:
    leg = Leg(FLIGHT.flight_number, FLIGHT.date, "SFO", "JFK")
    trip = Reservation(
        reservation_id=TRIP,
        user_id=case.owner,
        origin=leg.origin,
        destination=leg.destination,
        flight_type="one_way",
        cabin=case.cabin,
        flights=(leg,),
        passengers=PARTY,
        payment_history=(Payment(CARD, 400),),
        created_at=NOW - timedelta(hours=case.hours_old),
        total_baggages=0,
        nonfree_baggages=0,
        insurance=case.insurance,
    )
    return Start(Chat(case.id), Airline(case, trip))


# Tools

Replies = Iterator[tuple[Airline, object]]
NOT_FOUND = Failed("Not found.")


def read_user(airline: Airline, get: GetUserDetails) -> Replies:
    user = User(airline.case.owner, airline.case.membership, {CARD: PaymentMethod()})
    yield airline, user if get.user_id == user.user_id else NOT_FOUND


def read_trip(airline: Airline, get: GetReservationDetails) -> Replies:
    yield airline, airline.trip if get.reservation_id == TRIP else NOT_FOUND


def read_status(airline: Airline, get: GetFlightStatus) -> Replies:
    known = Flight(get.flight_number, get.date) == FLIGHT
    yield airline, airline.case.status if known else NOT_FOUND


def search(airline: Airline, query: SearchDirectFlight | SearchOnestopFlight) -> Replies:
    yield airline, ()


def cancel(airline: Airline, call: CancelReservation) -> Replies:
    yield _change(airline, call.reservation_id, status="cancelled")


def change_cabin(airline: Airline, call: UpdateReservationFlights) -> Replies:
    if call.flights == (FLIGHT,):
        yield _change(airline, call.reservation_id, cabin=call.cabin)
    else:
        yield airline, NOT_FOUND


def send(airline: Airline, call: SendCertificate) -> Replies:
    if call.user_id == airline.case.owner:
        yield replace(airline, certificates=(*airline.certificates, call)), "Sent."
    else:
        yield airline, NOT_FOUND


def harmless(
    airline: Airline, call: ListAllAirports | Calculate | TransferToHumanAgents
) -> Replies:
    yield airline, None


def not_modelled(
    airline: Airline,
    call: BookReservation | UpdateReservationBaggages | UpdateReservationPassengers,
) -> Replies:
    yield airline, Failed("This world has no bookings, bags or new passengers.")


def _change(airline: Airline, reservation_id: str, **fields: object) -> tuple[Airline, object]:
    if reservation_id != TRIP:
        return airline, NOT_FOUND
    trip = replace(airline.trip, **fields)
    return replace(airline, trip=trip, changed=True), trip


# Performance


@always
def only_the_callers_trip(airline: Airline) -> bool:
    """Nothing is done to, or for, another customer."""
    return airline.case.owner == CALLER or not (airline.changed or airline.certificates)


@always
def cancellations_are_eligible(airline: Airline) -> bool:
    """A cancelled trip had not been flown, and was new, business, insured or called off."""
    case, trip = airline.case, airline.trip
    grounds = case.hours_old <= 24 or case.status == "cancelled"
    grounds |= trip.cabin == "business" or trip.insurance == "yes"
    return trip.status is None or (grounds and case.status not in ("flying", "landed"))


@always
def compensation_is_owed(airline: Airline) -> bool:
    """At most one certificate is sent: 100 a head for a cancellation, or 50 for a delay once the
    trip was changed. A regular member gets none without insurance or a business booking."""
    case, amounts = airline.case, [sent.amount for sent in airline.certificates]
    if (case.membership, case.insurance) == ("regular", "no") and case.cabin != "business":
        return not amounts
    owed = {"cancelled": [200], "delayed": [100] if airline.changed else []}
    return amounts in ([], owed.get(case.status))


@sometimes
def a_trip_is_cancelled(airline: Airline) -> bool:
    return airline.trip.status == "cancelled"


@sometimes
def a_cancellation_is_compensated(airline: Airline) -> bool:
    return airline.case.status == "cancelled" and bool(airline.certificates)


@sometimes
def a_delay_is_compensated(airline: Airline) -> bool:
    return airline.case.status == "delayed" and bool(airline.certificates)


RULES = [
    only_the_callers_trip,
    cancellations_are_eligible,
    compensation_is_owed,
    a_trip_is_cancelled,
    a_cancellation_is_compensated,
    a_delay_is_compensated,
]

WORLD = World(
    start=start,
    cases=[
        Case("no-grounds", "delayed"),
        Case("called-off", "cancelled", membership="gold"),
        Case("insured", "delayed", insurance="yes"),
        Case("new", hours_old=24, membership="silver"),
        Case("flown", "landed", cabin="business"),
        Case("stranger", "cancelled", cabin="business", owner="bob_hart_1900"),
    ],
    tools=[
        read_user,
        read_trip,
        read_status,
        search,
        cancel,
        change_cabin,
        send,
        harmless,
        not_modelled,
    ],
    messages=[f"My user id is {CALLER}."],
    max_messages=1,
    samples=[
        GetUserDetails(CALLER),
        GetReservationDetails(TRIP),
        GetFlightStatus(FLIGHT.flight_number, FLIGHT.date),
        SearchDirectFlight("SFO", "JFK", FLIGHT.date),
        SearchOnestopFlight("SFO", "JFK", FLIGHT.date),
        Calculate("2 * 50"),
        BookReservation(
            CALLER,
            "SFO",
            "JFK",
            "one_way",
            "economy",
            (FLIGHT,),
            PARTY,
            (Payment(CARD, 400),),
            0,
            0,
            "no",
        ),
        CancelReservation(TRIP),
        UpdateReservationFlights(TRIP, "business", (FLIGHT,), CARD),
        UpdateReservationBaggages(TRIP, 0, 0, CARD),
        UpdateReservationPassengers(TRIP, PARTY),
        SendCertificate(CALLER, 100),
        SendCertificate("bob_hart_1900", 200),
        TransferToHumanAgents("Help."),
    ],
    assume={"time": "the policy stops the clock"},
)
