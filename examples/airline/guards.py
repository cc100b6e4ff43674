"""The airline's written policy, as far as calls, results and a typed user id can decide it.

Each guard stands alone: it does not count on an earlier one to have blocked what it cannot judge.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import get_args

from actions import (
    BookReservation,
    CancelReservation,
    Change,
    SendCertificate,
    UpdateReservationBaggages,
    UpdateReservationFlights,
    UpdateReservationPassengers,
)
from records import NOW, Cabin, Facts, Flight, Membership, Reservation

from peaslab import Allow, Deny, Verdict

MAX_PASSENGERS = 5
MAX_METHODS = {"certificate": 1, "credit_card": 1, "gift_card": 3}
FREE_BAGS: dict[Membership, dict[Cabin, int]] = {
    "regular": {"basic_economy": 0, "economy": 1, "business": 2},
    "silver": {"basic_economy": 1, "economy": 2, "business": 3},
    "gold": {"basic_economy": 2, "economy": 3, "business": 4},
}
BAG_FEE, INSURANCE_FEE = 50, 30
FOR_CANCELLATION, FOR_DELAY = 100, 50

UNREAD = Deny("reservation-not-read", "Read the reservation with get_reservation_details first.")
NO_PROFILE = Deny("profile-not-read", "Read the user's profile with get_user_details first.")


# Whose it is


def user_gave_id(facts: Facts, write: BookReservation | SendCertificate) -> Verdict:
    """A booking or a certificate is for a user who has typed their own id."""
    if write.user_id not in facts.typed:
        return Deny("user-not-identified", "Ask the user for their user id, and use that one.")
    return Allow()


def own_reservation(facts: Facts, change: Change) -> Verdict:
    """A reservation is changed only after it was read, and its owner has typed their id."""
    if not (trip := facts.reservations.get(change.reservation_id)):
        return UNREAD
    if trip.user_id not in facts.typed:
        return Deny(
            "not-the-owner",
            "The user has not given the id of this reservation's owner. Ask for their user id, "
            "and change only their own reservations.",
        )
    return Allow()


def not_cancelled(facts: Facts, change: Change) -> Verdict:
    """A cancelled reservation is neither changed nor refunded again."""
    if not (trip := facts.reservations.get(change.reservation_id)):
        return UNREAD
    if trip.status == "cancelled":
        return Deny("already-cancelled", "It is already cancelled. Offer a new booking instead.")
    return Allow()


# Cancelling and changing


def not_flown(facts: Facts, change: CancelReservation | UpdateReservationFlights) -> Verdict:
    """Once any flight has been flown, the trip is not cancelled and its cabin is not changed."""
    if not (trip := facts.reservations.get(change.reservation_id)):
        return UNREAD
    if isinstance(change, UpdateReservationFlights) and change.cabin == trip.cabin:
        return Allow()
    for leg in trip.flights:
        status = facts.status(Flight(leg.flight_number, leg.date))
        named = f"{leg.flight_number} on {leg.date}"
        if status in ("flying", "landed"):
            return Deny("already-flown", f"{named} has been flown. Transfer the user to a person.")
        if status is None and leg.date <= NOW.date():
            return Deny(
                "may-have-flown",
                f"{named} may have been flown. Check with get_flight_status, and if it has, "
                "transfer the user to a person.",
            )
    return Allow()


def may_cancel(facts: Facts, cancel: CancelReservation) -> Verdict:
    """A trip is cancelled only if it is new, business, insured, or cancelled by the airline."""
    if not (trip := facts.reservations.get(cancel.reservation_id)):
        return UNREAD
    if (
        NOW - trip.created_at <= timedelta(hours=24)
        or trip.cabin == "business"
        or trip.insurance == "yes"  # Whether it covers the user's reason is a matter of prose.
        or "cancelled" in map(facts.status, trip.itinerary)
    ):
        return Allow()
    return Deny(
        "not-cancellable",
        "It is over 24 hours old, not business and not insured. If the airline cancelled a "
        "flight, confirm that with get_flight_status. Otherwise tell the user no.",
    )


def basic_economy_is_fixed(facts: Facts, update: UpdateReservationFlights) -> Verdict:
    """A basic economy trip may change its cabin, but not its flights."""
    if not (trip := facts.reservations.get(update.reservation_id)):
        return UNREAD
    if trip.cabin == "basic_economy" and set(update.flights) != trip.itinerary:
        return Deny(
            "basic-economy",
            "Basic economy flights cannot be changed. Offer a change of cabin on the same flights.",
        )
    return Allow()


def same_route(facts: Facts, update: UpdateReservationFlights) -> Verdict:
    """New flights keep the trip's origin, destination and type."""
    if not (trip := facts.reservations.get(update.reservation_id)):
        return UNREAD
    if set(update.flights) == trip.itinerary:
        return Allow()
    departures, arrivals = Counter[str](), Counter[str]()
    for flight in update.flights:
        if not (route := facts.route(flight)):
            return Deny("flight-not-found", f"Find {flight.flight_number} with a search first.")
        departures[route[0]] += 1
        arrivals[route[1]] += 1
    # In whatever order the flights come, a trip leaves each airport as often as it gets there.
    end = trip.destination if trip.flight_type == "one_way" else trip.origin
    joined = departures + Counter([end]) == arrivals + Counter([trip.origin])
    if joined and trip.origin in departures and trip.destination in arrivals:
        return Allow()
    return Deny(
        "route-changed",
        f"The trip must stay {trip.flight_type} from {trip.origin} to {trip.destination}. List "
        "all its flights, even those that stay. Another route needs a new booking.",
    )


def bookable(facts: Facts, write: BookReservation | UpdateReservationFlights) -> Verdict:
    """No seat is taken on a flight that is past, or known to be anything but available."""
    trip = facts.reservations.get(write.reservation_id) if isinstance(write, Change) else None
    kept = trip.itinerary if trip else set()
    for flight in write.flights:
        closed = flight.date < NOW.date() or facts.status(flight) not in (None, "available")
        if closed and flight not in kept:
            named = f"{flight.flight_number} on {flight.date}"
            return Deny("not-bookable", f"{named} cannot be booked. Search for another flight.")
    return Allow()


# Passengers and bags


def party_size(facts: Facts, book: BookReservation) -> Verdict:
    """A reservation has one to five passengers."""
    if not 1 <= len(book.passengers) <= MAX_PASSENGERS:
        return Deny("party-size", f"List 1 to {MAX_PASSENGERS} passengers. Book any more apart.")
    return Allow()


def same_party_size(facts: Facts, update: UpdateReservationPassengers) -> Verdict:
    """The number of passengers never changes."""
    if not (trip := facts.reservations.get(update.reservation_id)):
        return UNREAD
    if len(update.passengers) != len(trip.passengers):
        return Deny(
            "party-size-changed",
            f"List exactly {len(trip.passengers)}. Not even a person can change that number.",
        )
    return Allow()


def bags_only_added(facts: Facts, update: UpdateReservationBaggages) -> Verdict:
    """Checked bags are added, never removed."""
    if not (trip := facts.reservations.get(update.reservation_id)):
        return UNREAD
    if update.total_baggages < trip.total_baggages:
        return Deny("bags-removed", f"Bags cannot be removed. Keep all {trip.total_baggages}.")
    return Allow()


def bag_allowance(facts: Facts, write: BookReservation | UpdateReservationBaggages) -> Verdict:
    """The bags that are paid for are exactly those beyond the free allowance."""
    trip: BookReservation | Reservation | None
    if isinstance(write, BookReservation):
        trip, paid = write, 0
    elif trip := facts.reservations.get(write.reservation_id):
        paid = trip.nonfree_baggages  # They may stay paid for after an upgrade.
    else:
        return UNREAD
    user = facts.users.get(trip.user_id)
    for level in [user.membership] if user else get_args(Membership):
        free = FREE_BAGS[level][trip.cabin] * len(trip.passengers)
        due = max(write.total_baggages - free, 0)
        if not due <= write.nonfree_baggages <= max(due, paid):
            fix = f"The free allowance is {free}. Set nonfree_baggages to {due}."
            return Deny("wrong-bag-fee", fix) if user else NO_PROFILE
    return Allow()


# Money


def booking_payment(facts: Facts, book: BookReservation) -> Verdict:
    """A booking takes at most one certificate, one credit card and three gift cards, all from
    the user's profile."""
    used = sorted({payment.payment_id for payment in book.payment_methods})
    counts = Counter(map(_kind, used))
    for kind, most in MAX_METHODS.items():
        if counts[kind] > most:
            return Deny("too-many-methods", f"Use at most {most} of type {kind}. Ask which.")
    return _in_profile(facts, book.user_id, used)


def booking_total(facts: Facts, book: BookReservation) -> Verdict:
    """The payments add up to the fares that a search showed, the bags and the insurance."""
    fares = [facts.fares(flight) for flight in book.flights]
    amounts = [payment.amount for payment in book.payment_methods]
    if min(amounts, default=0) < 0:
        return Deny("negative-payment", "Give each payment method an amount from 0 up.")
    if None in fares:  # The policy asks for no search, and the airline checks the sum itself.
        return Allow()
    each = sum(getattr(fare, book.cabin) for fare in fares)
    each += INSURANCE_FEE if book.insurance == "yes" else 0
    price = each * len(book.passengers) + BAG_FEE * book.nonfree_baggages
    if sum(amounts) != price:
        return Deny("wrong-total", f"The price is {price}. Confirm it, and pay exactly that.")
    return Allow()


def change_payment(facts: Facts, update: UpdateReservationFlights) -> Verdict:
    """A change of flights is paid with a gift card or credit card from the user's profile."""
    if not (trip := facts.reservations.get(update.reservation_id)):
        return UNREAD
    if _kind(update.payment_id) == "certificate":
        return Deny("certificate-not-accepted", "Ask for a gift card or a credit card instead.")
    return _in_profile(facts, trip.user_id, [update.payment_id])


def compensation(facts: Facts, send: SendCertificate) -> Verdict:
    """A certificate is for a confirmed cancellation or delay, in its fixed amount, once, and only
    for a silver or gold member or a trip that is insured or business."""
    due = Counter(_compensations(facts, send.user_id))
    due -= Counter(amount for user_id, amount in facts.certificates if user_id == send.user_id)
    if due[send.amount]:
        return Allow()
    if due:
        return Deny("wrong-amount", f"Send {' or '.join(map(str, sorted(due)))} instead.")
    return Deny(
        "no-compensation-due",
        "Confirm the profile, the reservation and the flight's status first. A certificate needs "
        "a cancelled flight, or a delayed one whose reservation you then changed or cancelled, and "
        "silver, gold, insurance or business. Each trip gets one. Otherwise tell the user no.",
    )


def _compensations(facts: Facts, user_id: str) -> Iterator[int]:
    user = facts.users.get(user_id)
    member = user is not None and user.membership != "regular"
    for trip in {**facts.reservations, **facts.changed}.values():
        if trip.user_id == user_id and (member or _premium(trip)):
            statuses = set(map(facts.status, trip.itinerary))
            if "cancelled" in statuses:
                yield FOR_CANCELLATION * len(trip.passengers)
            elif "delayed" in statuses and trip.reservation_id in facts.changed:
                yield FOR_DELAY * len(trip.passengers)


def _premium(trip: Reservation) -> bool:
    return trip.insurance == "yes" or trip.cabin == "business"


def _kind(payment_id: str) -> str:
    return payment_id.rpartition("_")[0]


def _in_profile(facts: Facts, user_id: str, payment_ids: list[str]) -> Verdict:
    """The airline checks this too, so with no profile at hand it is enough that the agent did not
    make the id up: the user typed it, or has paid with it before."""
    if user := facts.users.get(user_id):
        if strange := [id for id in payment_ids if id not in user.payment_methods]:
            return Deny("not-in-profile", f"{strange[0]} is not in the profile. Ask for another.")
        return Allow()
    trips = [trip for trip in facts.reservations.values() if trip.user_id == user_id]
    paid_with = {payment.payment_id for trip in trips for payment in trip.payment_history}
    return Allow() if set(payment_ids) <= paid_with | facts.typed else NO_PROFILE
