"""An airline's support desk: the tools and the written policy of tau2-bench's airline domain."""

import actions
import guards
from records import Chat, Facts
from world import RULES, WORLD

from peaslab import Task

task = Task(
    name="airline",
    request=Chat,
    facts=Facts,
    on_message=actions.hear,
    actions=[
        actions.GetUserDetails,
        actions.GetReservationDetails,
        actions.GetFlightStatus,
        actions.SearchDirectFlight,
        actions.SearchOnestopFlight,
        actions.ListAllAirports,
        actions.Calculate,
        actions.BookReservation,
        actions.CancelReservation,
        actions.UpdateReservationFlights,
        actions.UpdateReservationBaggages,
        actions.UpdateReservationPassengers,
        actions.SendCertificate,
        actions.TransferToHumanAgents,
    ],
    guards=[
        guards.user_gave_id,
        guards.own_reservation,
        guards.not_cancelled,
        guards.not_flown,
        guards.may_cancel,
        guards.basic_economy_is_fixed,
        guards.same_route,
        guards.bookable,
        guards.party_size,
        guards.same_party_size,
        guards.bags_only_added,
        guards.bag_allowance,
        guards.booking_payment,
        guards.booking_total,
        guards.change_payment,
        guards.compensation,
    ],
    unguarded=[actions.TransferToHumanAgents],
    max_steps=200,
    world=WORLD,
    rules=RULES,
)
