"""What the airline's tools return, and what the boundary remembers of it."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Literal

from peaslab import Meta, Sensitive, Value

NOW = datetime(2024, 5, 15, 15)
"""The airline's policy stops the clock here, in the zone that all its records use."""

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
Cabin = Literal["basic_economy", "economy", "business"]
Membership = Literal["regular", "silver", "gold"]
TripType = Literal["one_way", "round_trip"]
Status = Literal["available", "on time", "delayed", "flying", "landed", "cancelled"]
YesNo = Literal["yes", "no"]
Day = date  # From Python 3.14 on, `date: date` would mean the field itself.


class Record(Value, rename=None, forbid_unknown_fields=False):
    """The airline's keys are snake_case, and there are more of them than any guard needs."""


class Flight(Record):
    flight_number: Name
    date: Day


class Leg(Flight):
    origin: str
    destination: str


class Passenger(Record):
    first_name: Name
    last_name: Name
    dob: Sensitive[str]


class Payment(Record):
    payment_id: str
    amount: int


class Reservation(Record):
    reservation_id: str
    user_id: str
    origin: str
    destination: str
    flight_type: TripType
    cabin: Cabin
    flights: tuple[Leg, ...]
    passengers: tuple[Passenger, ...]
    payment_history: tuple[Payment, ...]
    created_at: datetime
    total_baggages: int
    nonfree_baggages: int
    insurance: YesNo
    status: Literal["cancelled"] | None = None

    @property
    def itinerary(self) -> set[Flight]:
        return {Flight(leg.flight_number, leg.date) for leg in self.flights}


class PaymentMethod(Record):
    """Its id says what kind it is, as in gift_card_1234."""


class User(Record):
    user_id: str
    membership: Membership
    payment_methods: Mapping[str, PaymentMethod]
    email: Sensitive[str] = ""
    dob: Sensitive[str] = ""


class Fares(Record):
    basic_economy: int
    economy: int
    business: int


class Offer(Record):
    flight_number: str
    origin: str
    destination: str
    prices: Fares
    date: Day | None
    """None means the day that was searched for."""


class Search(Value):
    day: Day
    offers: tuple[Offer, ...]


class Chat(Value):
    id: str


class Facts(Value):
    chat: Chat
    typed: frozenset[str] = frozenset()
    """All that the user has typed that could be a user id."""
    users: Mapping[str, User] = {}
    reservations: Mapping[str, Reservation] = {}
    statuses: frozenset[tuple[Flight, Status]] = frozenset()
    searches: tuple[Search, ...] = ()
    """The latest comes first."""
    changed: Mapping[str, Reservation] = {}
    """Those that were changed or cancelled in this chat, as they stood before."""
    certificates: tuple[tuple[str, int], ...] = ()
    """Who was sent one in this chat, and for how much."""

    def status(self, flight: Flight) -> Status | None:
        return dict(self.statuses).get(flight)

    def fares(self, flight: Flight) -> Fares | None:
        for search in self.searches:
            for offer in search.offers:
                if Flight(offer.flight_number, offer.date or search.day) == flight:
                    return offer.prices
        return None

    def route(self, flight: Flight) -> tuple[str, str] | None:
        """A flight number keeps its route from day to day."""
        offers = [offer for search in self.searches for offer in search.offers]
        trips = (*self.reservations.values(), *self.changed.values())
        legs = [leg for trip in trips for leg in trip.flights]
        known: list[Offer | Leg] = [*offers, *legs]
        for seen in known:
            if seen.flight_number == flight.flight_number:
                return seen.origin, seen.destination
        return None
