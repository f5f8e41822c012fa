"""A conversation, in no vendor's format."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..core.tools import Tool
from ..core.values import Json


@dataclass(frozen=True)
class Encoded:
    """A file's bytes, in the forms that vendors take."""

    content: bytes = field(repr=False)
    media_type: str

    @property
    def base64(self) -> str:
        return base64.b64encode(self.content).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True)
class Image(Encoded):
    pass


@dataclass(frozen=True)
class Say:
    role: Literal["system", "user", "assistant"]
    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json
    fault: str | None = None
    """Why the arguments could not be read. Such a call never runs."""

    def result(self, text: str) -> ToolResult:
        """The message that answers this call."""
        return ToolResult(self, text)


@dataclass(frozen=True)
class Usage:
    """`input_tokens` includes those read from and written to a cache. `cost` is in dollars, and None if unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        """If the cost of a part is unknown, so is that of the whole. `Usage(cost=0)` is the start of a sum."""
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


@dataclass(frozen=True)
class Turn:
    """One reply of a model. `value` is the answer as data, when a schema was given."""

    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    thinking: str = field(default="", repr=False)
    value: Any = field(default=None, repr=False)
    usage: Usage = field(default=Usage(), repr=False)
    finish: str | None = field(default=None, repr=False)
    """The server's own word for why it stopped."""
    provider: str = ""
    model: str = ""
    author: tuple[str, ...] = field(default=(), repr=False)
    """Who may be given `received` again."""
    received: Any = field(default=None, repr=False)
    """The message as its author sent it. Some models refuse a history that differs from it."""


class Embeddings(list[list[float]]):
    """One vector for each text, in order."""

    usage = Usage(cost=0)
    provider = model = ""


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str


Entry = Say | Turn | ToolResult


@dataclass(frozen=True)
class Request:
    """What one turn is asked with. The model and its settings are the profile's."""

    entries: Sequence[Entry]
    tools: Sequence[Tool] = ()
    schema: Json | None = None
    check: Callable[[Any], object] | None = None
    """Raises ValueError for a value that fits the schema and is still wrong."""

    @property
    def system(self) -> str:
        return "\n\n".join(entry.text for entry in self.entries if isinstance(entry, Say) and entry.role == "system")

    @property
    def conversation(self) -> list[Entry]:
        return [entry for entry in self.entries if not (isinstance(entry, Say) and entry.role == "system")]

    def instructed(self, text: str) -> Request:
        """With more in its one system message, since some templates take no second."""
        system = Say("system", f"{self.system}\n\n{text}".strip())
        return replace(self, entries=[system, *self.conversation])


class Listener:
    """Whoever wants to watch a turn arrive overrides these."""

    def on_text(self, fragment: str) -> None:
        pass

    def on_thinking(self, fragment: str) -> None:
        pass

    def on_retry(self, reason: str) -> None:
        """What was heard so far is void, and the turn starts again."""

    def replay(self, turn: Turn) -> None:
        """Receive a turn that did not arrive as a stream."""
        if turn.thinking:
            self.on_thinking(turn.thinking)
        if turn.text:
            self.on_text(turn.text)
