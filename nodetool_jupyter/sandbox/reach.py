"""What a media ref may lead to, under one `Access`. Downloads keep the guard that `fetch` has."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from ..core.consent import require_consent
from ..core.errors import NodetoolError
from ..core.loop import run_blocking
from ..media.content import Bytes, Content
from ..media.refs import Reach
from .access import Access
from .limits import Limits

MAX_DOWNLOAD_MB = 256

_LIMITS = Limits(max_response_mb=MAX_DOWNLOAD_MB, fetch_timeout=120)


def reach_for(access: Access, folder: Path) -> Reach:
    def allows(real: Path, text: str) -> None:
        if not any(real.is_relative_to(granted) for granted in access.grant.folders):
            reason = f"{text!r} is outside the workspace, and you did not type it here"
            raise access.refusal(reason, f"folders={json.dumps(str(real.parent))}", f"folder:{real.parent}")

    return Reach(allows, lambda url: run_blocking(_download(access, url)), folder)


async def _download(access: Access, url: str) -> Content:
    import httpx

    from .bridges.fetch import Fetcher

    try:
        await require_consent(["network"], f"download media from {urlsplit(url).netloc}")
        response, content = await Fetcher(access, _LIMITS).download(url)
    except (httpx.InvalidURL, ValueError) as error:
        raise NodetoolError(f"The address of the media is not valid: {error}.") from None
    if not response.is_success:
        raise NodetoolError(f"{url.partition('?')[0]} answered {response.status_code}.")
    return Bytes(content, response.headers.get("content-type"))
