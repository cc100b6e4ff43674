"""Real models, through Pydantic AI's model layer. It validates nothing, and so hides nothing."""

import dataclasses
import json
import math
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit

from anyio.from_thread import start_blocking_portal
from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from peaslab.core.actions import Proposal
from peaslab.core.errors import InputError
from peaslab.core.schemas import ToolSchema
from peaslab.core.values import Value, plain
from peaslab.policies.chat import News, Reply, unfinished
from peaslab.simulation.agent import Halt

KEY = "PEAS_API_KEY"
"""The key for a server that is given by its URL, which must not get the key of a provider."""
RETRIES = 2


class Provider:
    """One client and one event loop, for the episodes of any number of threads."""

    def __init__(
        self,
        name: str,
        url: str | None,
        instructions: str,
        tools: Sequence[ToolSchema],
        settings: Value,
        timeout: float,
        priced: bool,
    ) -> None:
        self._keys = [
            value
            for variable, value in os.environ.items()
            if variable.endswith(("API_KEY", "AUTH_TOKEN")) and len(value) >= 8
        ]
        try:
            self._model = _server(name, url) if url else infer_model(name)
        except (exceptions.UserError, ImportError, ValueError) as error:
            raise InputError(f"llm:{name}: {self.scrub(str(error))}") from None
        if priced and _cost(self._example()) is None:
            raise InputError(f"llm:{name} has no known price; use a token budget instead")
        self.instructions, self.timeout = instructions, timeout
        self._settings: Any = {"max_retries": RETRIES, "request_timeout": timeout} | plain(settings)
        self._parameters = ModelRequestParameters(
            function_tools=[
                ToolDefinition(
                    name=t.name, description=t.description, parameters_json_schema=t.input_schema
                )
                for t in tools
            ],
            allow_text_output=False,
        )
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.callback(self._portal.call, self._portal.stop, True)  # Drops what is in flight.
        self._stack.enter_context(self._portal.wrap_async_context_manager(self._model))

    def chat(self, id: str) -> "_Chat":
        return _Chat(self)

    def close(self) -> None:
        self._stack.close()

    def request(self, messages: list[ModelMessage], max_tokens: int) -> ModelResponse:
        return self._portal.call(
            lambda: model_request(
                self._model,
                messages,
                model_settings=self._settings | {"max_tokens": max_tokens},
                model_request_parameters=self._parameters,
            )
        )

    def scrub(self, text: str) -> str:
        """A server's text, safe to encode and without any key that it may have echoed."""
        for key in self._keys:
            text = text.replace(key, "[key]")
        return text.encode(errors="backslashreplace").decode()

    def _example(self) -> ModelResponse:
        return ModelResponse(
            [],
            usage=RequestUsage(input_tokens=1),
            model_name=self._model.model_name,
            provider_name=self._model.system,
        )


class _Chat:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._messages: list[ModelMessage] = []
        self._calls: list[ToolCallPart] = []
        self._ids: set[str] = set()
        self._characters = 0

    def ask(self, news: Sequence[News], max_tokens: int) -> Reply:
        try:
            return self._ask(news, max_tokens)
        except (exceptions.ModelRequestTimeout, exceptions.ModelTimeoutError):
            raise Halt("model-timeout", f"no reply within {self._provider.timeout:g} s") from None
        except Exception as error:  # Some SDKs pass a reply on unchecked, so anything may raise.
            raise Halt("model-error", self._provider.scrub(_describe(error))[:500]) from None

    def end(self, known: Any) -> None:
        self._messages.clear()

    def _ask(self, news: Sequence[News], max_tokens: int) -> Reply:
        provider, texts = self._provider, [item.text for item in news]
        parts: list[ModelRequestPart] = []
        if not self._messages:
            parts.append(SystemPromptPart(provider.instructions))
        if self._calls:
            pairs = zip(self._calls, texts, strict=True)
            parts += [ToolReturnPart(c.tool_name, text, c.tool_call_id) for c, text in pairs]
        else:
            parts += map(UserPromptPart, texts)
        self._messages.append(ModelRequest(parts))

        response = provider.request(self._messages, max_tokens)
        # The response goes back whole, since some providers sign their reasoning.
        response = dataclasses.replace(response, parts=[self._distinct(p) for p in response.parts])
        self._messages.append(response)
        self._calls = response.tool_calls
        calls = tuple(
            Proposal(provider.scrub(call.tool_name), provider.scrub(_arguments(call, response)))
            for call in self._calls
        )
        text = provider.scrub(response.text or "")
        self._characters += sum(map(len, [*texts, text, *(c.name + c.args for c in calls)]))
        # A server that counts nothing must not make the budget endless.
        tokens = max(int(response.usage.total_tokens), 0) or self._characters // 3 + 1
        return Reply(calls, text, tokens, _cost(response))

    def _distinct(self, part: Any) -> Any:
        """Results are matched to calls by id, and small models repeat theirs."""
        if isinstance(part, ToolCallPart):
            if part.tool_call_id in self._ids:
                part = dataclasses.replace(part, tool_call_id=f"repeated_{len(self._ids)}")
            self._ids.add(part.tool_call_id)
        return part


def _server(name: str, url: str) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
        raise ValueError("expected a URL such as http://127.0.0.1:8080/v1")
    if "@" in address.netloc or address.query:
        raise ValueError(f"the URL may hold no password or query; put a key in {KEY}")
    provider = OpenAIProvider(base_url=url, api_key=os.environ.get(KEY) or "none")
    return OpenAIChatModel(name, provider=provider)


def _arguments(call: ToolCallPart, response: ModelResponse) -> str:
    if response.finish_reason == "length" and call is response.parts[-1]:
        return unfinished(call.args)
    # Not `args_as_dict`, which forgives NaN and repeated keys.
    if isinstance(call.args, str):
        return call.args or "{}"
    return json.dumps({} if call.args is None else call.args, ensure_ascii=False)


def _cost(response: ModelResponse) -> float | None:
    try:
        cost = float(response.cost().total_price)
    except (LookupError, ValueError):
        return None
    return cost if 0 <= cost < math.inf else None


def _describe(error: Exception) -> str:
    if not isinstance(error, exceptions.ModelHTTPError):
        return f"{type(error).__name__}: {error}"
    if error.status_code in (401, 403):  # The body may quote a part of the key.
        return f"HTTP {error.status_code}: the server did not accept the key"
    return f"HTTP {error.status_code}: {error.body}"
