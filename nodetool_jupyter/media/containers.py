"""Opening audio and video files with PyAV."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..core.extras import require
from .content import Content

FORK_SAFE = {"threads": 1}
"""For each conversion of a frame. PyAV keeps the converter, and one with threads hangs any process forked later."""

# A playlist is left out, because FFmpeg would open the files and addresses that it names.
_SAFELY = {
    "format_whitelist": "mov,matroska,avi,mpegts,gif,wav,aiff,mp3,aac,ogg,flac",
    "protocol_whitelist": "none",
}
MAX_FRAME_MEGAPIXELS = 36


def pyav() -> Any:
    return require("av", "media")


@contextlib.contextmanager
def opened(content: Content) -> Iterator[Any]:
    av = pyav()
    # Opening decodes a frame to learn about the streams, so the limit must hold there already.
    limit = {"max_pixels": str(MAX_FRAME_MEGAPIXELS * 10**6)}
    try:
        with (
            content.open() as file,
            av.open(file, "r", options=limit, container_options=_SAFELY) as container,
        ):
            yield container
    except (av.FFmpegError, OSError) as error:
        raise content.error(f"This is not audio or video that can be read ({content}): {error.strerror}.") from None
