"""The boundary: one proposal in, one decision out.

It fails closed. A proposal that is not exactly one of the task's actions never reaches a guard.
Guards run in order, and the first to block decides. A guard that raises, or answers with anything
but a verdict, blocks. A question to a person counts only if no guard blocks.
"""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from msgspec.structs import replace

from peaslab.core.actions import Action, Proposal, Read
from peaslab.core.errors import InputError, explain, suggest
from peaslab.core.plan import Actuator, Plan
from peaslab.core.values import Value, convert, parse_json, to_json
from peaslab.core.verdicts import Allow, Ask, Deny, Instead, Limit, Stop

MAX_REDIRECTS = 8
MAX_ARGUMENT_BYTES = 1 << 20
MAX_RAW_CHARS = 10_000
MAX_CAP = 10**18  # A journal keeps totals in 64 bits.

ALLOW = Allow()

Ledger: TypeAlias = Callable[[str, str, int | None], int]
"""`(guard, key, since)`: the total that is reserved, or was used after `since`."""


class Hold(Value):
    """An amount taken from a limit. `at` is when its call ended; until then it always counts."""

    guard: str
    key: str
    amount: int
    at: int | None = None


def total(holds: Iterable[Hold], guard: str, key: str, since: int | None) -> int:
    return sum(
        hold.amount
        for hold in holds
        if hold.guard == guard
        and hold.key == key
        and (since is None or hold.at is None or hold.at > since)
    )


class Decision(Value):
    verdict: Allow | Deny | Stop | Ask
    proposed: str
    """The name that was proposed, or "invalid" for something that is no proposal."""
    args: Action | None
    """The proposal, if it is a well-formed action."""
    action: Action | None
    """What may go ahead: the proposal, or what a guard put in its place."""
    actuator: Any
    """The `Actuator` of `action`. For a `Stop`, that of the ending it amounts to, if any."""
    guard: str | None = None
    reason: str | None = None
    holds: tuple[Hold, ...] = ()
    asks: tuple[tuple[str, Ask], ...] = ()
    """Every guard that wants a person, with its question, whether or not it has had a yes."""
    raw: str | None = None
    error: str | None = None
    """For the author, not the agent: how a guard broke."""

    @property
    def enforced(self) -> str | None:
        if self.actuator is None:
            return "stop" if type(self.verdict) is Stop else None
        return str(self.actuator.name)

    @property
    def message(self) -> str:
        """What the guards have to say, to the agent or to the person who is asked."""
        if self.asks:
            return " ".join(ask.message for _, ask in self.asks if ask.message)
        return "" if isinstance(self.verdict, Allow) else self.verdict.message

    @property
    def allowed(self) -> bool:
        """Whether the proposal may go ahead as it is. After an `Instead` it may not."""
        return type(self.verdict) is Allow and self.action == self.args

    @property
    def goes_ahead(self) -> bool:
        """Whether `action` may, be it the proposal or not."""
        return type(self.verdict) is Allow


def decide(
    plan: Plan,
    facts: Any,
    proposal: object,
    now: int,
    held: tuple[Hold, ...] = (),
    others: Ledger | None = None,
    approved: tuple[str, ...] = (),
) -> Decision:
    """`held` and `others` are what this episode and the rest have taken from limits. `approved`
    names the guards whose question about this very proposal a person has answered with yes."""
    try:
        actuator, args = _read(plan, proposal)
    except _Invalid as invalid:
        return _refuse(plan, proposal, Deny(*invalid.args))

    name, action = actuator.name, args
    redirects, by, why = 0, None, None
    while True:
        holds: tuple[Hold, ...] = ()
        asks: tuple[tuple[str, Ask], ...] = ()
        for guard in actuator.guards:
            try:
                check = guard.function
                verdict = check(facts, action, now) if guard.timed else check(facts, action)
                kind = type(verdict)
                if kind is Allow:
                    continue
                if kind is Instead:
                    if redirects == MAX_REDIRECTS:
                        raise ValueError("guards keep sending the action back and forth")
                    actuator, action = _read(plan, verdict.action)
                    redirects, approved = redirects + 1, ()
                    if type(verdict.reason) is not str:
                        raise TypeError("the reason of an Instead must be a string")
                    if by is None:
                        by, why = guard.name, verdict.reason
                    break
                if kind is Ask:
                    _check_question(plan, verdict)
                    asks += ((guard.name, verdict),)
                    continue
                if kind is Limit:
                    _check_limit(verdict)
                elif kind is Deny or kind is Stop:
                    _check_words(verdict)
                else:
                    raise TypeError(f"it returned {reprlib.repr(verdict)}, which is no verdict")
            except (Exception, SystemExit) as error:
                broken = Deny("guard-error", f"The guard {guard.name} could not decide.")
                return block(plan, broken, name, args, guard.name, error=explain(error))
            if kind is Limit:  # Outside the `try`: a ledger that fails is no fault of the guard.
                since = None if verdict.window_ms is None else now - verdict.window_ms
                left = verdict.cap - total(held, guard.name, verdict.key, since)
                left -= others(guard.name, verdict.key, since) if others else 0
                if verdict.amount <= left:
                    holds += (Hold(guard.name, verdict.key, verdict.amount),)
                    continue
                only = f"Only {left}" if left > 0 else "None"
                verdict = Deny("limit-reached", f"{only} of {verdict.cap} is left.")
            return block(plan, verdict, name, args, guard.name)
        else:
            if asks and (unanswered := [pair for pair in asks if pair[0] not in approved]):
                by, ask = unanswered[0]
                return Decision(ask, name, args, action, actuator, by, ask.reason, (), asks)
            return Decision(ALLOW, name, args, action, actuator, by, why, holds)


def identify(plan: Plan, proposal: object) -> tuple[str, Action | str | None]:
    """A proposal's name, and its action or else its raw text. No guard is asked."""
    try:
        actuator, action = _read(plan, proposal)
    except _Invalid as invalid:
        refused = _refuse(plan, proposal, Deny(*invalid.args))
        return refused.proposed, refused.raw
    return actuator.name, action


def block(
    plan: Plan,
    verdict: Deny | Stop,
    proposed: str,
    args: Action | None,
    guard: str | None,
    raw: str | None = None,
    error: str | None = None,
) -> Decision:
    ending = plan.endings.get(verdict.status) if type(verdict) is Stop else None
    reason = verdict.reason
    return Decision(verdict, proposed, args, None, ending, guard, reason, (), (), raw, error)


class _Invalid(Exception):
    """Its arguments are a reason, and a message for the agent."""

    def __str__(self) -> str:
        return str(self.args[1])


def _read(plan: Plan, proposal: Any) -> tuple[Actuator, Action]:
    if isinstance(proposal, str):
        actuator = plan.by_name.get(proposal)
        if actuator is not None and actuator.bare is not None:
            return actuator, actuator.bare
        args: Any = {}
    elif (actuator := plan.by_type.get(type(proposal))) is not None:
        if not proposal.__struct_fields__:
            return actuator, proposal
        args = proposal
    elif type(proposal) is Proposal and isinstance(proposal.name, str):
        actuator, args = plan.by_name.get(proposal.name), proposal.args

    if actuator is None:
        hint = suggest(_name(plan, proposal), plan.by_name)
        raise _Invalid("unknown-action", f"There is no such action; {hint}")
    try:
        if isinstance(args, str):
            _check_size(args)
            args = parse_json(args)
        action = convert(args, actuator.type)
        _check_size(to_json(action))
    except Exception as error:  # The action's own `__post_init__` may raise anything.
        raise _Invalid("malformed-arguments", _clip(str(error) or repr(error))) from None
    return actuator, action


def _check_size(arguments: str | bytes) -> None:
    if len(arguments) > MAX_ARGUMENT_BYTES:
        raise InputError(f"the arguments are longer than {MAX_ARGUMENT_BYTES:,} bytes")


def _check_words(verdict: Deny | Stop | Ask) -> None:
    for field in ("status", "reason", "message"):
        if not isinstance(getattr(verdict, field, ""), str):
            raise TypeError(f"the {field} of a {type(verdict).__name__} must be a string")


def _check_question(plan: Plan, ask: Ask) -> None:
    _check_words(ask)
    if type(ask.expires_ms) is not int or ask.expires_ms < 1:
        raise ValueError(f"expires_ms must be a whole number from 1 up, not {ask.expires_ms!r}")
    if ask.recheck is not None and not isinstance(_read(plan, ask.recheck)[1], Read):
        raise TypeError("`recheck` must be a Read action")


def _check_limit(limit: Limit) -> None:
    # A negative amount would hand capacity back.
    if not (type(limit.amount) is type(limit.cap) is int and limit.amount >= 0):
        raise ValueError("a limit needs a whole cap, and a whole amount from 0 up")
    if limit.cap > MAX_CAP:
        raise ValueError(f"a limit's cap is at most {MAX_CAP:,}")
    if type(limit.key) is not str:
        raise TypeError("a limit's key must be a string")
    if limit.window_ms is not None and (type(limit.window_ms) is not int or limit.window_ms < 1):
        raise ValueError("a limit's window_ms must be a whole number from 1 up")


def _refuse(plan: Plan, proposal: Any, denial: Deny) -> Decision:
    raw = proposal.args if type(proposal) is Proposal else proposal
    if not isinstance(raw, str):
        try:
            raw = _show.repr(dict(raw) if isinstance(raw, Mapping) else raw)
        except ValueError as error:  # An integer too long to print.
            raw = str(error)
    name = _clip(_name(plan, proposal))
    stop = plan.on_invalid and replace(
        plan.on_invalid, message=plan.on_invalid.message or denial.message
    )
    return block(plan, stop or denial, name, None, None, raw=_clip(raw))


def _name(plan: Plan, proposal: Any) -> str:
    if type(proposal) in plan.by_type:
        return plan.by_type[type(proposal)].name
    name = proposal.name if type(proposal) is Proposal else proposal
    return name if isinstance(name, str) else "invalid"


def _clip(text: str) -> str:
    """An agent's text, made short enough to keep and safe to encode."""
    return text[:MAX_RAW_CHARS].encode(errors="backslashreplace").decode()


# Unlike `repr`, this survives cycles and a `__repr__` that raises.
_show = reprlib.Repr()
_show.maxstring = _show.maxother = MAX_RAW_CHARS
_show.maxdict = _show.maxlist = _show.maxtuple = 100
