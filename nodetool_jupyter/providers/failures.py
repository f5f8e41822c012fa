"""What a server's error means, and what to do about it."""

import email.utils
import json
import re
import time
from collections.abc import Mapping
from typing import Any

from ..core.errors import ProviderError

RETRIED = ("rate_limit", "overloaded")

# The first that matches the error's whole body wins.
_KINDS = (
    ("malformed_call", r"tool_use_failed"),
    ("quota", r"insufficient_quota|spend(ing)? (cap|limit)|credit balance|insufficient (balance|credits)|usage limits"),
    ("rate_limit", r"rate.?limit|throttling|too many requests|\"code\": 429"),
    (
        "context",
        r"context.(length|window|size)|n_ctx|(prompt|input) is too long|exceeds the (maximum|limit of \d+ tokens)",
    ),
    ("overloaded", r"overloaded|service.?unavailable|\"code\": 50[23]|internalServerException"),
    ("auth", r"(invalid|incorrect).{0,3}(x-)?api.?key|api.key not valid|authentication_error"),
    (
        "model",
        r"model_not_found|invalid.model|not a valid model|model.{0,80}(not found|does not exist)|identifier is invalid",
    ),
    ("format", r"response_format|json_schema|output_config\.format|structured.output"),
    ("tools", r"does not support tools|tool.?choice.{0,40}requires|support tool use|tools.{0,20}requires"),
)
_BY_STATUS = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "model",
    408: "overloaded",
    413: "context",
    429: "rate_limit",
}
_BY_STATUS |= dict.fromkeys((502, 503, 504, 529), "overloaded")
_ADVICE = {
    "auth": "Check the API key, and that it may use this model.",
    "quota": "The account's credit or spending limit is used up.",
    "rate_limit": "The rate limit was reached. Try again later.",
    "context": "The prompt is too long for the model's context. Shorten it, or use a larger context_length or model.",
    "overloaded": "The server is overloaded. Try again later.",
    "model": "Check the model's name, which Refresh Models lists, and the endpoint's path.",
    "tools": 'This model or server takes no tools. Set tools="json" on the profile.',
}


def error_text(body: Any) -> str:
    """Vendors nest the message in many ways."""
    match body:
        case [first, *_]:
            return error_text(first)
        case {"error": inner} if inner:
            return error_text(inner)
        case {"message": str(message), "metadata": {"raw": cause}}:
            return f"{message}: {cause}"
        case {"message": str(message)} | {"Message": str(message)} | {"detail": str(message)}:
            return message
        case {"loc": [*_, place], "msg": str(message)}:
            return f"{place}: {message}"
        case {"msg": str(message)}:
            return message
        case {"detail": inner} if inner:
            return error_text(inner)
    return json.dumps(body) if isinstance(body, Mapping) else " ".join(str(body).split())


def failure(opening: str, body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> ProviderError:
    """For an error status, or an error inside a stream."""
    whole = json.dumps(body)[:5000]
    kind = next((kind for kind, pattern in _KINDS if re.search(pattern, whole, re.IGNORECASE)), None)
    wait = _retry_after(headers or {})
    if status == 401 or (status == 429 and (kind != "quota" or wait is not None)):
        kind = None
    kind = kind or _BY_STATUS.get(status, "server")
    message = f"{opening}: {error_text(body).rstrip('.')}. {_ADVICE.get(kind, '')}".strip()
    return ProviderError(message, kind, retry_after=wait)


def reported(body: Any) -> ProviderError:
    return failure("The model's server reported an error", body)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    given = headers.get("retry-after", "")
    try:
        if "retry-after-ms" in headers:
            return max(0.0, float(headers["retry-after-ms"]) / 1000)
        return max(
            0.0, email.utils.parsedate_to_datetime(given).timestamp() - time.time() if ":" in given else float(given)
        )
    except ValueError:
        return None
