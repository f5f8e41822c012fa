"""Messages, images and tools in the forms that users write them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.errors import NodetoolError, ProviderError
from ..core.tools import Tool
from ..core.wording import brief
from ..media import ImageRef
from .messages import Entry, Image, Say, ToolCall, ToolResult, Turn

MAX_IMAGE_MB = 32

_BASE64 = re.compile(r"[A-Za-z0-9+/]{32,}={0,2}")


def read_image(image: Any, *, from_python: bool = False) -> Image:
    """A ref, bytes, a PIL image or a data URL. Text is taken as any file's path only if Python gave it."""
    from ..media.pictures import portable

    if isinstance(image, Image):
        return image
    if isinstance(image, Mapping) and "url" in image:
        image = {"uri": image["url"]}
    elif isinstance(image, str) and _BASE64.fullmatch(image):
        image = {"data": image}
    elif from_python and not isinstance(image, Mapping):
        image = ImageRef.of(image)
    try:
        content, mime = portable(image)
    except NodetoolError as error:
        raise ProviderError(f"Cannot send the image. {error}") from None
    if len(content) > MAX_IMAGE_MB << 20:
        raise ProviderError(f"An image for a model may be at most {MAX_IMAGE_MB} MB.")
    return Image(content, mime)


def read_entries(prompt: Any, system: str | None = None, images: Sequence[Image] = ()) -> list[Entry]:
    """A prompt, or messages: earlier turns, tool results, and dicts in OpenAI's form. Images join the last."""
    if not isinstance(prompt, str | list | tuple) or not prompt:
        raise ProviderError(f"The prompt is text or a list of messages, not {brief(prompt)}.")
    entries: list[Entry] = [Say("system", system)] if system else []
    for message in [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt:
        entries.append(message if isinstance(message, Entry) else _entry(message, entries))
    if images:
        last = entries[-1]
        is_users = isinstance(last, Say) and last.role == "user"
        said = entries.pop() if is_users else Say("user", "")
        assert isinstance(said, Say)
        entries.append(Say("user", said.text, (*said.images, *images)))
    return entries


def _entry(message: Any, earlier: list[Entry]) -> Entry:
    match message:
        case {"role": "assistant", "tool_calls": [_, *_] as calls}:
            return Turn(_parts(message.get("content"))[0], [_call(call) for call in calls])
        case {"role": "system" | "developer" | "user" | "assistant" as role, "content": content}:
            text, images = _parts(content)
            if images and role != "user":
                raise ProviderError("Only a user's message can hold an image.")
            return Say("system" if role == "developer" else role, text, images)
        case {"role": "tool", "tool_call_id": id, "content": content}:
            calls = (call for turn in reversed(earlier) if isinstance(turn, Turn) for call in turn.tool_calls)
            if call := next((call for call in calls if call.id == id), None):
                return ToolResult(call, content if isinstance(content, str) else json.dumps(content))
            raise ProviderError(f"No earlier message makes the tool call {brief(id)}.")
    raise ProviderError(f"A message has a role (system, user, assistant or tool) and content, not {brief(message)}.")


def _parts(content: Any) -> tuple[str, tuple[Image, ...]]:
    texts, images = [], []
    for part in content if isinstance(content, list) else [content or ""]:
        match part:
            case str(text) | {"text": str(text)}:
                texts.append(text)
            case {"image_url": image} | {"image": image}:
                images.append(read_image(image))
            case _:
                raise ProviderError(f"A message holds text and images, not {brief(part)}.")
    return "\n".join(texts), tuple(images)


def _call(record: Any) -> ToolCall:
    try:
        function = record.get("function") or record
        arguments = function.get("arguments") or function.get("args") or {}
        return ToolCall(
            record["id"], function["name"], json.loads(arguments) if isinstance(arguments, str) else arguments
        )
    except AttributeError, KeyError, ValueError:
        raise ProviderError(f"A tool call has an id, a name and arguments, not {brief(record)}.") from None


def read_tool(tool: Any) -> Tool:
    match tool:
        case Tool():
            return tool
        case {"function": {"name": str()} as fields} | ({"name": str()} as fields):
            parameters = fields.get("parameters") or fields.get("input_schema") or Tool("").parameters
            return Tool(fields["name"], fields.get("description") or "", parameters)
    raise ProviderError(
        f"A tool is an nt.Tool, or a dict with a name, a description and parameters, not {brief(tool)}."
    )
