"""Hosts of many models give each its own names for its inputs and results. These are matched by the model's schema."""

from collections.abc import Iterator
from typing import Any

from ...core.errors import ProviderError
from ...core.values import Json
from ...core.wording import brief
from ..capabilities import CAPABILITIES, TRANSCRIPTION
from .orders import Link, Outcome
from .vendor import Vendor

# The likeliest first. Any other setting goes by its own name.
_NAMES = {
    "text": ("text", "prompt", "input", "gen_text"),
    "prompt": ("prompt", "initial_prompt"),
    "image": (
        *("image_urls", "image_url", "start_image_url", "image", "input_image", "image_input", "input_images"),
        *("images", "input_urls", "start_image", "first_frame_image", "img"),
    ),
    "audio": ("audio_url", "audio", "audio_file", "file"),
    "reference_audio": ("reference_audio_url", "ref_audio_url", "audio_url", "reference_audio", "ref_audio"),
    "reference_text": ("reference_text", "ref_text"),
    "strength": ("strength", "prompt_strength"),
    "scale": ("scale", "upscale_factor", "scale_factor", "upscaling_factor"),
    "voice": ("voice", "voice_id", "speaker"),
    "language": ("language", "language_code"),
}
_RESULTS = ("images", "image", "video", "audio", "audio_url", "audio_file", "video_url", "image_url", "output", "url")


def inputs_in(document: Json, schema: Json) -> dict[str, Json]:
    """The properties of an OpenAPI schema, each with its references and alternatives merged in."""

    def flat(part: Json, depth: int = 0) -> Json:
        inner = [document["components"]["schemas"][part["$ref"].rpartition("/")[2]]] if "$ref" in part else []
        inner += [one for one in (*part.get("allOf", ()), *part.get("anyOf", ())) if one.get("type") != "null"]
        merged: Json = {}
        for one in reversed(inner if depth < 5 else []):
            merged |= flat(one, depth + 1)
        return merged | part

    whole = flat(schema)
    required = whole.get("required", ())
    return {name: flat(part) | {"needed": name in required} for name, part in whole["properties"].items()}


def fitted(vendor: Vendor, inputs: dict[str, Json]) -> Json:
    """The order's settings as the model's fields. Files are still files."""
    fields = _size_fields(vendor, inputs)
    for setting in list(vendor.left):
        names = [name for name in _NAMES.get(setting, (setting,)) if name in inputs and name not in fields]
        if names:
            name = max(names, key=lambda name: bool(inputs[name].get("needed")))
            value = vendor.take(setting)
            if name not in vendor.order.options:
                fields |= _field(vendor, setting, value, name, inputs[name])
    fields |= vendor.order.options
    vendor.account_for_the_rest()
    lacking = [name for name, part in inputs.items() if part.get("needed") and "default" not in part]
    if lacking := [name for name in lacking if name not in fields]:
        raise ProviderError(f"{vendor.profile.model} also needs {', '.join(lacking)}. Give that in options.")
    return fields


def _size_fields(vendor: Vendor, inputs: dict[str, Json]) -> Json:
    if CAPABILITIES[vendor.order.capability] != "image_model" or "aspect_ratio" in inputs:
        return {}
    if "properties" in inputs.get("image_size", {}) and (size := vendor.take_size()):
        return {"image_size": {"width": size[0], "height": size[1]}}
    if "width" in inputs and (size := vendor.take_size()):
        return {"width": size[0], "height": size[1]}
    return {}


def _field(vendor: Vendor, setting: str, value: Any, name: str, schema: Json) -> Json:
    model = vendor.profile.model
    if isinstance(value, list) and schema.get("type") != "array":
        if len(value) > 1:
            raise ProviderError(f"{model} takes one {setting}, and was given {len(value)}.")
        return {name: value[0]}
    if "enum" in schema:
        same = [choice for choice in schema["enum"] if _plain(choice) == _plain(value)]
        if same:
            return {name: same[0]}
        allowed = ", ".join(map(str, schema["enum"][:40]))
    elif isinstance(value, int | float) and not schema.get("minimum", value) <= value <= schema.get("maximum", value):
        allowed = f"{schema.get('minimum', 'anything')} to {schema.get('maximum', 'anything')}"
    else:
        is_number = isinstance(value, int | float)
        return {name: _plain(value) if is_number and schema.get("type") == "string" else value}
    if setting not in vendor.order.defaults:
        raise ProviderError(f"{model} does not take {setting} {brief(value)}. It takes: {allowed}.")
    own = {name: schema.get("default", schema.get("enum", [None])[0])} if schema.get("needed") else {}
    vendor.notes.append(f"{model} does not take {setting} {value}, so it used its own. It takes: {allowed}.")
    return own


def _plain(value: Any) -> str:
    """8, 8.0, "8" and "8s" are one duration, and 2 and "2x" one scale."""
    text = str(value).lower()
    return text.rstrip("sx").removesuffix(".0") if text[:1].isdigit() else text


def with_data_urls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: with_data_urls(part) for name, part in value.items()}
    return [*map(with_data_urls, value)] if isinstance(value, list) else getattr(value, "data_url", value)


def guessed_inputs(vendor: Vendor, **known: Json) -> dict[str, Json]:
    """For a model with no schema: each setting under its own name, but for those in `known`."""
    vendor.notes.append(f"No schema was found for {vendor.profile.model}, so it may have ignored some settings.")
    kept = [name for name in vendor.left if name not in vendor.order.defaults or name == "aspect_ratio"]
    renamed = [name for name in kept if set(_NAMES.get(name, ())) & known.keys() and name != "reference_audio"]
    return {name: {} for name in kept if name not in (*renamed, "width", "height")} | known


def outcome_in(vendor: Vendor, result: Any) -> Outcome:
    if isinstance(result, dict) and any(result.get("has_nsfw_concepts") or ()):
        raise ProviderError("The model's filter blacked the image out.", "refused")
    if vendor.order.capability != TRANSCRIPTION:
        return Outcome([*map(Link, _addresses(result))])
    text = result.get("text", result.get("transcription")) if isinstance(result, dict) else result
    return Outcome(text="".join(text) if isinstance(text, list) else text)


def _addresses(result: Any) -> Iterator[str]:
    if isinstance(result, str) and result.startswith(("https:", "http:", "data:")):
        yield result
    elif isinstance(result, list):
        for part in result:
            yield from _addresses(part)
    elif isinstance(result, dict):
        yield from _addresses(next(filter(None, map(result.get, _RESULTS)), None))
