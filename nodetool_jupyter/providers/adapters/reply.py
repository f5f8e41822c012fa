"""A reply as it arrives, and the rules that every protocol's replies share."""

import json
import secrets
from collections.abc import Sequence
from typing import Any, ClassVar

from ...core.errors import ProviderError
from ...core.tools import Tool
from ...core.values import Json
from ...core.wording import brief
from ..history import wire_name
from ..messages import Listener, ToolCall, Turn, Usage

_AT_THE_LIMIT = ("length", "max_tokens", "max_output_tokens", "model_length")
_MALFORMED = ("malformed_tool_use", "malformed_model_output", "MALFORMED_FUNCTION_CALL", "schema_enforcement_failed")
_REFUSED = ("content_filter", "content_filtered", "guardrail_intervened", "refusal", "sensitive")
_BROKEN_OFF = ("error", "abort", "incomplete", "pause_turn", "insufficient_system_resource", "load", "unload")


def new_call_id() -> str:
    # Nine letters and digits are what the strictest vendor takes.
    return secrets.token_hex(5)[:9]


def read_arguments(given: Any) -> tuple[Json, str | None]:
    """The arguments, and why they cannot be used. Nothing and null mean none."""
    try:
        arguments = json.loads(given.strip() or "null") if isinstance(given, str) else given
    except (ValueError, RecursionError) as error:
        return {}, f"The arguments are not valid JSON: {error}."
    if arguments is None or isinstance(arguments, dict):
        return arguments or {}, None
    return {}, f"The arguments must be a JSON object, not {brief(arguments)}."


class Reply:
    protocol_name: ClassVar[str]

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.usage = Usage()
        self.finish: str | None = None
        self.ended = False
        """The protocol's last event has come."""
        self.is_ollama = False

    def add(self, event: Json) -> None:
        """One event of a stream."""
        raise NotImplementedError

    def add_whole(self, body: Json) -> None:
        """The answer of a server that did not stream."""
        self.add(body)

    def done_marker(self) -> None:
        """`[DONE]` has come. Only chat completions may end on that alone."""

    def calls(self) -> list[tuple[str, str, Any]]:
        """The id, the name on the wire and the arguments of each."""
        raise NotImplementedError

    def received(self) -> Any:
        """The message to replay to its author."""
        raise NotImplementedError

    @property
    def is_complete(self) -> bool:
        return self.ended

    def say(self, fragment: str | None) -> None:
        if fragment:
            self.texts.append(fragment + "")  # What is not text fails here, as a fault of the format.
            self.listener.on_text(fragment)

    def think(self, fragment: str | None) -> None:
        if fragment:
            self.thoughts.append(fragment + "")
            self.listener.on_thinking(fragment)

    def turn(self, tools: Sequence[Tool]) -> Turn:
        names = {wire_name(tool.name): tool.name for tool in tools}
        calls = [ToolCall(id, names.get(name, name), *read_arguments(given)) for id, name, given in self.calls()]
        text, thinking = _joined(self.texts), _joined(self.thoughts)
        return Turn(text, calls, thinking, usage=self.usage, finish=self.finish, received=self.received())

    def require_whole(self) -> None:
        finish = self.finish
        if not self.is_complete:
            raise ProviderError("The reply stopped before its end, so none of it was used.", "cut")
        if finish in _AT_THE_LIMIT:
            advice = "Raise max_tokens, or ask for less."
            raise ProviderError(
                f"The reply was cut off by the model's token limit, so none of it was used. {advice}", "length"
            )
        if finish == "model_context_window_exceeded":
            raise ProviderError("The reply was cut off, because it and the prompt fill the model's context.", "context")
        if finish in _MALFORMED:
            raise ProviderError(f"The server rejected what the model wrote ({finish}).", "malformed_call")
        if finish in _REFUSED:
            raise ProviderError(
                f"The model or its filter refused ({finish}). {_joined(self.texts)[:300]}".strip(), "refused"
            )
        if finish in _BROKEN_OFF:
            raise ProviderError(f"The server broke the reply off ({finish}), so none of it was used.", "cut")


def _joined(fragments: list[str]) -> str:
    # A server may split an emoji's two halves between events.
    return "".join(fragments).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
