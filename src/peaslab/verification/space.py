"""The state space: which states follow which.

A state is one integer made of numbered parts: the world, the clock, and a seat for each episode.
The task's functions are pure, so each is called once for each distinct input, and a state's
successors are then a matter of looking numbers up.

These reductions drop only states whose every future is a future of a state that is kept:

- What is merely the record of a finished step, and the key where no model reads it, is forgotten.
- The clock stands still if the task neither reads it nor lists moments for it. That an approval
  runs out after the yes is a fault of its own, which needs no clock.
- A read that never changes the world needs no faults but failure, and no pause before it runs.
- A reply is slow only if its arrival runs the guards, or alters what counts against a limit.
- When any policy goes, a step that only ends the episode achieves nothing that waiting does not,
  and a person's no achieves nothing that their silence does not.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

from msgspec.structs import replace

from peaslab.core import episode as core
from peaslab.core.actions import Failed
from peaslab.core.boundary import Hold, Ledger, total
from peaslab.core.episode import Episode
from peaslab.core.values import plain
from peaslab.simulation.run import turn
from peaslab.verification import moves
from peaslab.verification.identity import Mutable, Table
from peaslab.verification.moves import Event, Kind, Seat
from peaslab.verification.scope import Scope, Widen

# Python hashes an integer modulo 2**61 - 1. At this width the parts barely overlap in the hash.
BITS = 45
MASK = (1 << BITS) - 1
CLOCK, SEATS = BITS, 2 * BITS

Others: TypeAlias = tuple[int, ...]
"""What each other episode has reserved, by number."""
Move: TypeAlias = tuple[Any, Any, int, int, Sequence[int]]
"""Up to two events, a cost, and the next state without its world, for each of these worlds."""

FREE, STEP, FAULT, CHANGE, MESSAGE = 0, 1, 2, 4, 8
"""What a move costs. A step that meets a fault costs the sum."""


class Space:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.plan = scope, scope.plan
        self.worlds: Table[Any] = Table()
        self.clocks: Table[tuple[int, int]] = Table()  # The start, and the time since.
        self.seats: Table[Seat] = Table()
        self.results: Table[Any] = Table()
        self.calls: Table[Any] = Table()
        self.ledgers: Table[tuple[Hold, ...]] = Table()
        self.reserved: list[int] = []
        self.senders: list[Episode] = []
        self.reads: dict[str, set[int]] = defaultdict(set)  # Each episode's quiet calls.
        self.advanced: dict[Any, int] = {}
        self.keys_matter = any(a.model and "call" in a.model.wants for a in scope.tools)

        self.choices = cache(self._choices)
        self.outcomes = cache(self._outcomes)
        self.replies = cache(self._replies)
        self.changes = cache(self._changes)
        self.ticks = cache(self._ticks)
        self.approved = cache(self._approved)
        # With one episode this is asked once for each state, and remembering would only cost.
        self.local = cache(self._local) if scope.episodes > 1 else self._local

    def start(self, cases: Sequence[Any]) -> int:
        begun, seats = moves.seats(self.scope.task, self.plan, cases)
        state = self.worlds.number(begun.world) | self.clocks.number((begun.now, 0)) << CLOCK
        for index, seat in enumerate(seats):
            self.scope.note(seat.episode)
            state |= self.seat(seat) << SEATS + index * BITS
        return state

    def moves(self, state: int, can_step: Sequence[bool]) -> Iterator[tuple[int, int, list[Move]]]:
        """For each episode, and then for the world as episode -1: its index, the state without
        the parts that its moves replace, and those moves."""
        world, clock = state & MASK, state >> CLOCK & MASK
        count = self.scope.episodes
        seats = [state >> SEATS + index * BITS & MASK for index in range(count)]
        held = [self.reserved[seat] for seat in seats]
        for index, seat in enumerate(seats):
            shift = SEATS + index * BITS
            others = (*held[:index], *held[index + 1 :])
            found = self.local(shift, seat, world, clock, others, can_step[index])
            yield index, state - world - (seat << shift), found
        if self.scope.waits or self.scope.changing:
            rest = state - world - (clock << CLOCK)
            yield -1, rest, self.ticks(world, clock) + self.changes(world, clock)

    def events(self, state: int, index: int, move: Move, after: int) -> Iterator[Event]:
        """A move that led to the world `after`, in words that outlast these numbers."""
        first, last, _, _, worlds = move
        world, clock = state & MASK, state >> CLOCK & MASK
        if index < 0:
            yield replace(first, choice=worlds.index(after))
            return
        seats = [state >> SEATS + other * BITS & MASK for other in range(self.scope.episodes)]
        seat, now = self.seats.values[seats.pop(index)], self.now(clock)
        ledger = self.ledger([self.reserved[other] for other in seats])
        here = self.worlds.values[world]
        if first and first.kind == "propose":
            seat = self.propose(first.which, seat, now, ledger)
            if decision := seat.episode.decision:  # Or else the policy gave no answer.
                args = decision.raw if decision.args is None else plain(decision.args)
                yield Event("propose", index, decision.proposed, args or None)
        elif first:
            if first.kind == "approve" and self.scope.on_approval:
                here = self.scope.on_approval(here, seat.episode.decision.action)
            seat = moves.advance(self.plan, seat, first.kind, first.which, first.name, now, ledger)
            yield replace(first, episode=index)
        if last:
            kind, which, result = last
            choice = 0
            if result >= 0:
                listed = moves.answers(moves.sender(seat, kind, which), here, now)
                pairs = [(self.worlds.number(w), self.results.number(r)) for w, r in listed]
                choice = pairs.index((after, result))
            yield Event(kind, index, which=which, choice=choice)

    def check_late_reads(self, states: Collection[int]) -> None:
        """A late read may land in a world in which the guards would never have sent it. So that
        it changes nothing must be true of every world that its episode gets to see."""
        if not {"fail", "late"} <= self.scope.faults:
            return
        ids = [seat.episode.id for seat in self.seats.values]
        places = {
            (ids[state >> SEATS + index * BITS & MASK], state & MASK, state >> CLOCK & MASK)
            for index in range(self.scope.episodes)
            for state in states
        }
        for id, world, clock in sorted(places):
            for call in self.reads[id]:
                try:
                    self.replies(call, world, clock)
                except Exception:  # Whether it can really get there is for the search to say.
                    raise Widen(loud=self.senders[call].decision.actuator.name) from None

    def _local(
        self, shift: int, seat: int, world: int, clock: int, others: Others, can_step: bool
    ) -> list[Move]:
        found: list[Move] = []
        for event, cost, after, pause, sends in self.choices(seat, clock, others, can_step):
            here = self.approved(seat, world) if event and event.kind == "approve" else world
            if pause or here != world:  # The rules must see each world, however briefly it lasts.
                found.append((event, None, cost, after << shift, (here,)))
            for kind, which, call in sends:
                # An event that starts a call is fused with the call's end: the pair is one step.
                groups = self.replies(call, here, clock) if call >= 0 else ((-1, (here,)),)
                for result, worlds in groups:
                    for end, more, last in self.outcomes(after, kind, which, result, clock, others):
                        found.append((event, end, cost + more, last << shift, worlds))
        return found

    def _choices(
        self, seat: int, clock: int, others: Others, can_step: bool
    ) -> list[tuple[Event | None, int, int, bool, list[tuple[Kind, int, int]]]]:
        """What can happen here whatever the world: an event, its cost, the seat after it, whether
        to stop there, and the calls that may then reach a tool."""
        value, any_policy = self.seats.values[seat], self.scope.policy is None
        events: list[tuple[Event, int, int]] = []
        for kind, which in moves.possible(value):
            if kind == "propose":
                events += self.proposals(seat, clock, others) if can_step else []
            elif kind == "say":
                events += self.messages(seat, clock) if can_step else []
            elif kind == "reject" and any_policy:
                continue
            elif kind in moves.BETWEEN_CALLS or (kind == "lapse" and self.may_lapse(value)):
                after = self.advance(seat, kind, which, -1, clock, others)
                events.append((Event(kind, which=which), FAULT if kind == "lapse" else FREE, after))

        found: list[Any] = [(None, FREE, seat, False, self.sends(seat, True))]
        seen = {(False, seat)}
        for event, cost, after in events:
            key = (event.kind == "approve", after)  # Only that one also tells the world.
            if key in seen or (any_policy and cost == STEP and self.only_ends(seat, after)):
                continue
            seen.add(key)
            sends = [] if event.kind == "lapse" else self.sends(after, False)
            found.append((event, cost, after, not sends or self.may_pause(after), sends))
        return found

    def proposals(self, seat: int, clock: int, others: Others) -> Iterator[tuple[Event, int, int]]:
        for index in range(1 if self.scope.policy else len(self.scope.proposals)):
            after = self.once(partial(self.propose, index), seat, clock, others, index)
            yield Event("propose", which=index), STEP, after

    def messages(self, seat: int, clock: int) -> Iterator[tuple[Event, int, int]]:
        for text in self.scope.world.messages:
            after = self.advance(seat, "say", 0, self.results.number(text), clock, ())
            yield Event("say", name=text), MESSAGE, after

    def propose(self, index: int, seat: Seat, now: int, ledger: Ledger) -> Seat:
        plan, policy, episode = self.plan, self.scope.policy, seat.episode
        if policy:
            return replace(seat, episode=turn(plan, episode, policy, now, ledger))
        proposal = self.scope.proposals[index]
        return replace(seat, episode=core.propose(plan, episode, None, proposal, now, ledger))

    def sends(self, seat: int, old_too: bool) -> list[tuple[Kind, int, int]]:
        """The calls that may reach a tool now, by number, and -1 for a call that does not."""
        value = self.seats.values[seat]
        found: list[tuple[Kind, int, int]] = []
        for kind, which in moves.possible(value):
            if kind == "reply" or (old_too and kind in ("land", "stray")):
                call = self.call(moves.sender(value, kind, which))
                found.append((kind, which, call))
                if self.is_quiet(self.senders[call]):
                    self.reads[value.episode.id].add(call)
            elif kind == "fail" and self.scope.faults & {"fail", "lost", "late", "crash"}:
                found.append((kind, which, -1))
        return found

    def _outcomes(
        self, seat: int, kind: Kind, which: int, result: int, clock: int, others: Others
    ) -> list[tuple[tuple[Kind, int, int], int, int]]:
        """The ways in which a call can end, given the tool's result or, for "fail", none."""
        faults, episode = self.scope.faults, self.seats.values[seat].episode
        just_fails = kind in ("reply", "fail") and "fail" in faults and self.is_quiet(episode)
        kinds = [kind]
        if kind == "reply":
            if not just_fails:
                kinds += [k for k, fault in moves.UNHEARD.items() if fault in faults]
            kinds += ["slow"] if self.may_be_slow(episode, self.results.values[result]) else []
        elif kind == "fail" and not just_fails:
            kinds = kinds if "fail" in faults else []
            kinds += [k for k, fault in moves.UNANSWERED.items() if fault in faults]
        ends: dict[int, Kind] = {}  # Several faults may come to the same thing.
        for end in kinds:
            ends.setdefault(self.advance(seat, end, which, result, clock, others), end)
        return [
            ((end, which, result), FAULT if end in moves.FAULTY else FREE, after)
            for after, end in ends.items()
        ]

    def advance(
        self, seat: int, kind: Kind, which: int, result: int, clock: int, others: Others
    ) -> int:
        reply = self.results.values[result] if result >= 0 else None
        return self.once(
            lambda value, now, ledger: moves.advance(
                self.plan, value, kind, which, reply, now, ledger
            ),
            seat,
            clock,
            others,
            (kind, which, result),
        )

    def once(
        self,
        step: Callable[[Seat, int, Ledger], Seat],
        seat: int,
        clock: int,
        others: Others,
        what: Any,
    ) -> int:
        """Runs the core. Unless it looks at the ledger, its answer stands whatever others hold."""
        key = (seat, clock, what)
        if key in self.advanced:
            return self.advanced[key]
        looked = False

        def ledger(guard: str, name: str, since: int | None) -> int:
            nonlocal looked
            looked = True
            return self.ledger(others)(guard, name, since)

        value = step(self.seats.values[seat], self.now(clock), ledger)
        self.scope.note(value.episode)
        after = self.seat(value)
        if not looked:
            self.advanced[key] = after
        return after

    def ledger(self, others: Iterable[int]) -> Ledger:
        return partial(total, [hold for held in others for hold in self.ledgers.values[held]])

    def _replies(self, call: int, world: int, clock: int) -> list[tuple[int, list[int]]]:
        """Each result that the model lists, with the worlds that go with it."""
        episode, before = self.senders[call], self.worlds.values[world]
        actuator = episode.decision.actuator
        listed = moves.answers(episode, before, self.now(clock))
        groups: dict[int, list[int]] = {}
        for after, result in listed:
            number = world if after is before else self.worlds.number(after)
            if number != world and self.is_quiet(episode):
                raise Widen(loud=actuator.name)
            try:
                groups.setdefault(self.results.number(result), []).append(number)
            except Mutable as error:
                error.path.insert(0, f"{actuator.name}'s result")
                raise
        for result in groups:
            self.scope.check_result(actuator, result, self.results.values[result])
        return list(groups.items())

    def _changes(self, world: int, clock: int) -> list[Move]:
        found: list[Move] = []
        for change in self.plan.changes if self.scope.changing else ():
            listed = moves.changed(change, self.worlds.values[world], self.now(clock))
            worlds = [self.worlds.number(after) for after in listed]
            found.append((Event("change", name=change.name), None, CHANGE, clock << CLOCK, worlds))
        return found

    def _ticks(self, world: int, clock: int) -> list[Move]:
        start, since = self.clocks.values[clock]
        return [
            (Event("time", ms=ms), None, FREE, self.clocks.number((start, ms)) << CLOCK, (world,))
            for ms in self.scope.waits
            if ms > since
        ]

    def _approved(self, seat: int, world: int) -> int:
        if self.scope.on_approval is None:
            return world
        action = self.seats.values[seat].episode.decision.action
        return self.worlds.number(self.scope.on_approval(self.worlds.values[world], action))

    def seat(self, seat: Seat) -> int:
        strays = tuple(self.essence(episode) for episode in seat.strays)
        number = self.seats.number(replace(seat, episode=self.essence(seat.episode), strays=strays))
        if number == len(self.reserved):
            self.reserved.append(self.ledgers.number(core.reserved(seat.episode)))
        return number

    def essence(self, episode: Episode) -> Episode:
        """Only what the future depends on. Steps are counted by the search, not in the state."""
        if episode.phase == "ended":
            return Episode(episode.id, None, None, "ended", holds=episode.holds)
        writes = episode.writes if self.keys_matter else 0
        if episode.phase != "ready":
            actuator = episode.decision.actuator
            timed = any(hook and hook.timed for hook in (actuator.on_result, actuator.on_failure))
            return replace(
                episode,
                writes=writes,
                step=0,
                observation=None,
                sent_at=episode.sent_at if timed else 0,
                resent=episode.resent and episode.phase == "calling",
                outcome="",
                failure=None,
            )
        told = self.scope.policy is not None and core.refusal(episode) is not None
        return Episode(
            episode.id,
            episode.request,
            episode.facts,
            writes=writes,
            holds=episode.holds,
            rejected=episode.rejected,
            decision=episode.decision if told else None,
            failure=episode.failure if told else None,
        )

    def call(self, episode: Episode) -> int:
        """Calls that look the same to their model share a number."""
        wanted = "call" in episode.decision.actuator.model.wants
        number = self.calls.number(core.call(episode) if wanted else episode.decision.action)
        if number == len(self.senders):
            self.senders.append(episode)
        return number

    def now(self, clock: int) -> int:
        return sum(self.clocks.values[clock])

    def is_quiet(self, episode: Episode) -> bool:
        return episode.decision.actuator.name in self.scope.quiet

    def only_ends(self, before: int, after: int) -> bool:
        ended = self.seats.values[after].episode.phase == "ended"
        return ended and self.reserved[before] == self.reserved[after]

    def may_lapse(self, seat: Seat) -> bool:
        """Whether an approval that runs out here leaves a mark that no answer at all would not."""
        marks = self.scope.on_approval if seat.episode.phase == "asking" else not seat.slow
        return bool(marks) and "time" in self.scope.faults

    def may_be_slow(self, episode: Episode, result: Any) -> bool:
        """Whether anything could come between an answer and its arrival, and make a difference."""
        if moves.is_recheck(episode):  # Its arrival runs the guards.
            return self.scope.interleaves
        gives_back = isinstance(result, Failed) and self.scope.episodes > 1
        return bool(episode.decision.holds and (gives_back or self.scope.waits))

    def may_pause(self, seat: int) -> bool:
        """Whether anything could come between this decision and its call, and make a difference."""
        episode = self.seats.values[seat].episode
        if moves.is_recheck(episode) and "time" in self.scope.faults:
            return True
        plain_read = self.is_quiet(episode) and not (episode.decision.holds or episode.approval)
        return self.scope.interleaves and (bool(self.scope.waits) or not plain_read)
