"""What the nodes that call a model share."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any

from ..core.errors import NodetoolError
from ..core.refs import ImageRef, MediaRef, ModelRef
from ..core.subschemas import hoist_definitions
from ..core.tools import schema_of
from ..core.values import Json
from ..graph.controlled import is_carried
from ..graph.document import Node
from ..graph.nodetypes import Habits, NodeContext, Port, Ports
from ..providers.inputs import read_image
from ..providers.messages import Image, Listener, Request, Say, Turn
from ..providers.profile import Profile
from ..providers.profiles import profiles
from .signatures import Flags, Setting
from .templates import as_text

ASKS = Habits(effects=frozenset({"model"}), concurrency=None)

Model = Setting[ModelRef | None]
MaxTokens = Annotated[int | None, Flags(setting=True, help="Without it, the profile's own limit applies.")]
Images = Setting[list[ImageRef] | None]
Sounds = Setting[Any]

_CHARACTERS_SHOWN = 80

Send = Callable[[Json], None]


def profile_for(model: Any, max_tokens: int | None = None) -> Profile:
    profile = profiles.resolve(model)
    return replace(profile, max_tokens=max_tokens) if max_tokens else profile


def _present(media: Any) -> list[Any]:
    """Files hold a blank ref where there is none."""
    listed = media if isinstance(media, list) else [media]
    return [one for one in listed if one is not None and (not isinstance(one, dict) or MediaRef.holds_media(one))]


async def images_of(image: Any, audio: Any = None) -> tuple[Image, ...]:
    if _present(audio):
        raise NodetoolError("Audio cannot be sent to a chat model. Transcribe it first.")
    return tuple([await asyncio.to_thread(read_image, one) for one in _present(image)])


async def ask(
    profile: Profile,
    system: str,
    text: Any,
    schema: Json | None = None,
    images: tuple[Image, ...] = (),
    listener: Listener | None = None,
) -> Turn:
    from ..providers.client import complete

    if not (as_text(text).strip() or images):
        raise NodetoolError("There is no text to give the model, so it was not called.")
    said = [Say("system", system)] if system.strip() else []
    return await complete(profile, Request([*said, Say("user", as_text(text), images)], (), schema), listener)


def fields_of(outputs: Ports) -> dict[str, Port]:
    """The outputs that the node's record declares."""
    return {name: port for name, port in outputs.items() if port.dynamic}


def schema_for(fields: Ports, *, nullable: bool = False) -> Json:
    def member(port: Port) -> Json:
        schema = schema_of(port.type)
        if port.type.json_schema and port.type.optional:  # Its own schema allows null.
            return schema
        return {"anyOf": [schema, {"type": "null"}]} if schema and (nullable or port.type.optional) else schema

    properties = {name: member(port) for name, port in fields.items()}
    return hoist_definitions({"type": "object", "properties": properties, "required": list(fields)})


def with_declared(own: Ports) -> Callable[[Node, Ports, list[str]], Ports]:
    """A type's outputs and those of the record. With some declared, the type's own count only when wired."""

    def find(node: Node, declared: Ports, wired: list[str]) -> Ports:
        fixed = {name: replace(port, extra=port.extra or bool(declared)) for name, port in own.items()}
        carried = {name: Port(name, stream=True) for name in wired if is_carried(name)}
        return fixed | {name: replace(port, dynamic=True) for name, port in declared.items()} | carried

    return find


class Pieces(Listener):
    """Sends a reply's pieces on those of the node's outputs that are wired."""

    def __init__(self, context: NodeContext, send: Send) -> None:
        self._context, self._send = context, send
        self._sent, self._text = False, ""

    def _pass_on(self, output: str, fragment: str) -> None:
        if (port := self._context.outputs.get(output)) and port.stream:
            self._sent = True
            self._send({output: fragment})

    def on_text(self, fragment: str) -> None:
        self._text = self._context.message = (self._text + fragment)[-_CHARACTERS_SHOWN:]
        self._pass_on("chunk", fragment)

    def on_thinking(self, fragment: str) -> None:
        self._pass_on("thinking", fragment)

    def on_retry(self, reason: str) -> None:
        self._context.log(reason)
        if self._sent:
            self._context.note("a reply was started again, so its stream also holds pieces of the first attempt.")


async def relayed(work: Callable[[Send], Awaitable[Json]]) -> AsyncGenerator[Any]:
    """What `work` sends while it runs, and then what it gives."""
    sent: asyncio.Queue[Json | None] = asyncio.Queue()
    working = asyncio.ensure_future(work(sent.put_nowait))
    working.add_done_callback(lambda _: sent.put_nowait(None))
    try:
        while item := await sent.get():
            yield item
        yield working.result()
    finally:
        working.cancel()
