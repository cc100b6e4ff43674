"""A session as an agent framework sees it: tools that take a model's call and answer with text."""

import hashlib
import json
from typing import Any

from peaslab.connect.replies import atell, tell
from peaslab.core.actions import Proposal
from peaslab.core.schemas import tool_schemas
from peaslab.core.values import Value, to_json
from peaslab.live.result import Reply
from peaslab.live.session import Session


class Told(Value):
    text: str
    """For the model."""
    ok: bool
    wait: dict[str, str] | None
    """For the host, if this very call needs a person: its ticket, action, reason and message."""


class Toolbox:
    """Frameworks replay calls, and models repeat their ids. So a call is known by its `place`: its
    id, with whatever tells the model's reply from its others. Without one, it is always new."""

    def __init__(self, session: Session) -> None:
        self._session, self.schemas = session, tool_schemas(session.task)

    def call(self, name: str, args: Any, place: object) -> Told:
        proposal = Proposal(name, args)
        reply = self._session.submit(proposal, _key(proposal, place))
        return _told(reply, tell(self._session, proposal, reply))

    async def acall(self, name: str, args: Any, place: object) -> Told:
        proposal = Proposal(name, args)
        reply = await self._session.asubmit(proposal, _key(proposal, place))
        return _told(reply, await atell(self._session, proposal, reply))


def _told(reply: Reply, data: dict[str, Any]) -> Told:
    return Told(to_json(data).decode(), reply.ok, _wait(reply))


def _key(proposal: Proposal, place: object) -> str | None:
    if place is None:
        return None
    # The standard encoder takes anything that a model can send, even half of a character.
    text = json.dumps([place, proposal.name, proposal.args], default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _wait(reply: Reply) -> dict[str, str] | None:
    step, refusal = reply.step, reply.refusal
    # An earlier call that is replayed has the ticket too, and so has one that was turned away.
    if not (reply.ticket and step and refusal and refusal.reason == reply.reason):
        return None
    return {
        "ticket": reply.ticket,
        "action": refusal.action,
        "reason": refusal.reason,
        "message": step.message,
    }
