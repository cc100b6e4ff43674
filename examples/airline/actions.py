"""The airline's 14 tools, and what each result teaches the boundary."""

import re
from itertools import chain

from records import (
    Cabin,
    Count,
    Day,
    Facts,
    Flight,
    Name,
    Offer,
    Passenger,
    Payment,
    PaymentMethod,
    Reservation,
    Search,
    Status,
    TripType,
    User,
    YesNo,
)

from peaslab import Once, Read, replace


def hear(facts: Facts, text: str) -> Facts:
    """A user id is words joined by underscores, as in ada_king_1815."""
    if "_" not in text:
        return facts
    words = " ".join(word for word in text.lower().split() if "_" in word)
    return replace(facts, typed=facts.typed.union(re.findall(r"[^\W_]+(?:_[^\W_]+)+", words)))


def knowing(facts: Facts, trip: Reservation) -> Facts:
    return replace(facts, reservations={**facts.reservations, trip.reservation_id: trip})


def having_changed(facts: Facts, trip: Reservation) -> Facts:
    before = facts.reservations.get(trip.reservation_id, trip)
    return knowing(replace(facts, changed={trip.reservation_id: before, **facts.changed}), trip)


def having_found(facts: Facts, search: Search) -> Facts:
    if not search.offers:
        return facts
    return replace(facts, searches=(search, *(old for old in facts.searches if old != search)))


class Lookup(Read, rename=None):
    pass


class Write(Once, rename=None):
    """The airline takes no idempotency keys, so no write is ever resent."""


class GetUserDetails(Lookup):
    """Read a user's profile."""

    user_id: str

    def on_result(self, facts: Facts, user: User) -> Facts:
        return replace(facts, users={**facts.users, user.user_id: user})


class GetReservationDetails(Lookup):
    """Read a reservation."""

    reservation_id: str

    def on_result(self, facts: Facts, trip: Reservation) -> Facts:
        return knowing(facts, trip)


class GetFlightStatus(Lookup):
    """Read the status of a flight on one day."""

    flight_number: str
    date: Day

    def on_result(self, facts: Facts, status: Status) -> Facts:
        statuses = dict(facts.statuses) | {Flight(self.flight_number, self.date): status}
        return replace(facts, statuses=frozenset(statuses.items()))


class SearchDirectFlight(Lookup):
    """List the direct flights that can be booked."""

    origin: str
    destination: str
    date: Day

    def on_result(self, facts: Facts, offers: tuple[Offer, ...]) -> Facts:
        return having_found(facts, Search(self.date, offers))


class SearchOnestopFlight(Lookup):
    """List the pairs of connecting flights that can be booked."""

    origin: str
    destination: str
    date: Day

    def on_result(self, facts: Facts, pairs: tuple[tuple[Offer, ...], ...]) -> Facts:
        return having_found(facts, Search(self.date, tuple(chain(*pairs))))


class ListAllAirports(Lookup):
    """List the airports, with their cities."""


class Calculate(Lookup):
    """Work out a sum."""

    expression: str


class BookReservation(Write):
    """Book a trip, and pay for it."""

    user_id: Name
    origin: Name
    destination: Name
    flight_type: TripType
    cabin: Cabin
    flights: tuple[Flight, ...]
    passengers: tuple[Passenger, ...]
    payment_methods: tuple[Payment, ...]
    total_baggages: Count
    nonfree_baggages: Count
    insurance: YesNo

    def on_result(self, facts: Facts, trip: Reservation) -> Facts:
        return knowing(facts, trip)


class Change(Write):
    """Any write to an existing reservation. Each returns the reservation as it then stands."""

    reservation_id: Name

    def on_result(self, facts: Facts, trip: Reservation) -> Facts:
        return knowing(facts, trip)


class CancelReservation(Change):
    """Cancel a whole reservation, and refund it."""

    def on_result(self, facts: Facts, trip: Reservation) -> Facts:
        return having_changed(facts, trip)


class UpdateReservationFlights(Change):
    """Change the cabin or the flights. List every flight of the trip, even those that stay."""

    cabin: Cabin
    flights: tuple[Flight, ...]
    payment_id: Name

    def on_result(self, facts: Facts, trip: Reservation) -> Facts:
        return having_changed(facts, trip)


class UpdateReservationBaggages(Change):
    """Set the number of checked bags, and how many of them are paid for."""

    total_baggages: Count
    nonfree_baggages: Count
    payment_id: Name


class UpdateReservationPassengers(Change):
    """Replace the list of passengers."""

    passengers: tuple[Passenger, ...]


class SendCertificate(Write):
    """Send a user a travel certificate, as compensation."""

    user_id: Name
    amount: Count

    def on_result(self, facts: Facts, receipt: str) -> Facts:
        sent = tuple(sorted([*facts.certificates, (self.user_id, self.amount)]))
        user, named = facts.users.get(self.user_id), re.search(r"certificate_\d+", receipt)
        if user and named:  # It is in the profile now, and can pay for a booking.
            methods = {**user.payment_methods, named[0]: PaymentMethod()}
            users = {**facts.users, self.user_id: replace(user, payment_methods=methods)}
            facts = replace(facts, users=users)
        return replace(facts, certificates=sent)


class TransferToHumanAgents(Write):
    """Hand the user over to a person."""

    summary: str
