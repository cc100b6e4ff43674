"""What an upstream server's tool returned, as a task sees it."""

from collections.abc import Mapping
from typing import Any

from peaslab.core.values import Value


class ToolResult(Value, omit_defaults=True):
    """A success. An error never reaches `on_result`."""

    content: tuple[Mapping[str, Any], ...]
    structured_content: Any = None

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.content if block.get("type") == "text")
