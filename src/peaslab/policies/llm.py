"""A language model as the policy. Whatever it replies becomes proposals, and nothing more."""

import os
from collections import deque
from typing import Any

from msgspec.structs import replace

from peaslab.core.actions import Proposal
from peaslab.core.episode import Refusal
from peaslab.core.errors import InputError, needs
from peaslab.core.schemas import tool_schemas
from peaslab.core.task import Task
from peaslab.core.values import Value, convert
from peaslab.policies.chat import Chat, News, Source
from peaslab.policies.recording import Recorder, Replay, brief
from peaslab.simulation.agent import Agent, Halt, Player, Usage

TEXT = "(text)"
"""The name under which a reply with no call is proposed. It is refused like any unknown action."""

INSTRUCTIONS = (
    "You carry out the task {name!r} by calling its tools, one at a time. You get an observation "
    "in JSON at the start and after each call. If a call came to nothing, a refusal says why: "
    "supply what is missing, or choose another tool. Always reply with a tool call."
)
TOKEN_BUDGET = 100_000
TIMEOUT = 120.0


class Settings(Value, rename=None, omit_defaults=True):
    """Those of Pydantic AI's model settings that can be given. The names are its own."""

    max_tokens: int | None = None
    max_retries: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    thinking: bool | str | None = None


class LLM(Agent):
    """`model` is `provider:name`, as Pydantic AI has it, or `name@URL` for an OpenAI-compatible
    server. The budgets are for each episode, and `timeout` for each reply, retries included.

    `record` keeps the replies. With `replay`, they come from that file and no model is called.
    """

    def __init__(
        self,
        task: Task,
        model: str,
        *,
        instructions: str = "",
        token_budget: int = TOKEN_BUDGET,
        cost_budget: float | None = None,
        timeout: float = TIMEOUT,
        settings: dict[str, Any] | None = None,
        record: Recorder | None = None,
        replay: str | os.PathLike[str] | None = None,
    ) -> None:
        if not (token_budget > 0 and timeout > 0 and (cost_budget is None or cost_budget > 0)):
            raise InputError("a model's budgets and timeout must be above 0")
        if record and replay:
            raise InputError("a run is either recorded or replayed; choose one")
        chosen = convert(settings or {}, Settings)
        if chosen.max_tokens is not None and chosen.max_tokens < 1:
            raise InputError("max_tokens must be 1 or more")
        if chosen.max_retries is not None and not 0 <= chosen.max_retries <= 10:
            raise InputError("max_retries must be from 0 to 10")
        self.name, url = split_model(model)
        self.token_budget, self.cost_budget = token_budget, cost_budget
        self.reply_tokens = chosen.max_tokens or 4096
        instructions = f"{INSTRUCTIONS.format(name=task.name)}\n\n{instructions}".strip()
        tools = tool_schemas(task)
        self._source: Source
        if replay:
            self._source = Replay(replay, self.name, brief(instructions, tools))
            return
        with needs("llm"):
            from peaslab.policies.provider import Provider
        priced = cost_budget is not None
        self._source = Provider(self.name, url, instructions, tools, chosen, timeout, priced)
        if record:
            self._source = record.wrap(self._source, task, self.name, brief(instructions, tools))

    def join(self, id: str, spent: Usage) -> Player:
        return _Model(self, self._source.chat(id), spent)

    def close(self) -> None:
        self._source.close()


def split_model(model: str) -> tuple[str, str | None]:
    """Its name, which is safe to show, and its server's address if it has one."""
    name, at, rest = model.partition("@http")
    if not name:
        raise InputError("expected llm:PROVIDER:MODEL or llm:MODEL@URL")
    return name, f"http{rest}" if at else None


class _Model(Player):
    """Parallel calls take one step each, in order. The model hears of them together."""

    def __init__(self, llm: LLM, chat: Chat, spent: Usage) -> None:
        self._llm, self._chat, self._spent = llm, chat, replace(spent, unplayed=())
        self._news: list[News] = []
        self._calls: deque[Proposal] = deque()

    @property
    def usage(self) -> Usage:  # type: ignore[override]
        return replace(self._spent, unplayed=tuple(call.name for call in self._calls))

    def __call__(self, observation: Any, refusal: Refusal | None) -> Proposal:
        self._news.append(News(observation, refusal))
        if not self._calls:
            self._ask()
        return self._calls.popleft()

    def leave(self, known: Any) -> None:
        self._chat.end(known)

    def _ask(self) -> None:
        llm, spent = self._llm, self._spent
        if spent.tokens >= llm.token_budget:
            raise Halt("token-budget", f"{spent.tokens:,} of {llm.token_budget:,} tokens are used")
        if llm.cost_budget is not None and spent.requests:
            if spent.cost is None:
                raise Halt("cost-budget", "the cost of a reply is unknown")
            if spent.cost >= llm.cost_budget:
                raise Halt("cost-budget", f"${spent.cost:g} of ${llm.cost_budget:g} is spent")
        news, self._news = self._news, []
        reply = self._chat.ask(news, min(llm.reply_tokens, llm.token_budget - spent.tokens))
        before = spent.cost if spent.requests else 0.0
        cost = None if before is None or reply.cost is None else round(before + reply.cost, 10)
        self._spent = Usage(spent.requests + 1, spent.tokens + reply.tokens, cost)
        self._calls.extend(reply.calls or [Proposal(TEXT, reply.text)])
