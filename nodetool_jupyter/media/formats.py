"""Media types: from a file's first bytes, from its name, and back to a name."""

import mimetypes
import re

UNKNOWN = "application/octet-stream"
HEAD_BYTES = 512

# In order: a brand of MP4 comes before MP4 itself.
_FORMATS = (
    ("image/png", ".png", rb"\x89PNG"),
    ("image/jpeg", ".jpg", rb"\xff\xd8\xff"),
    ("image/gif", ".gif", rb"GIF8[79]a"),
    ("image/webp", ".webp", rb"RIFF....WEBP"),
    ("image/avif", ".avif", rb"....ftypavi[fs]"),
    ("image/heic", ".heic", rb"....ftyp(hei[cx]|mif1)"),
    ("image/tiff", ".tiff", rb"II\*\0|MM\0\*"),
    ("image/bmp", ".bmp", rb"BM....\0\0\0\0"),
    ("image/svg+xml", ".svg", rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<svg[\s>]"),
    ("audio/wav", ".wav", rb"RIFF....WAVE"),
    ("audio/mpeg", ".mp3", rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
    ("audio/aac", ".aac", rb"\xff[\xf1\xf9]"),
    ("audio/ogg", ".ogg", rb"OggS"),
    ("audio/flac", ".flac", rb"fLaC"),
    ("audio/mp4", ".m4a", rb"....ftypM4A"),
    ("video/quicktime", ".mov", rb"....ftypqt"),
    ("video/mp4", ".mp4", rb"....ftyp"),
    ("video/webm", ".webm", rb"\x1a\x45\xdf\xa3"),
    ("video/x-msvideo", ".avi", rb"RIFF....AVI "),
    ("application/pdf", ".pdf", rb"%PDF-"),
)
# Python's own table, without the system's, so that an asset has one name on every machine.
_KNOWN = mimetypes.MimeTypes()
for _mime, _suffix in (
    *((mime, suffix) for mime, suffix, _ in _FORMATS),
    ("text/markdown", ".md"),
    ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", ".docx"),
    ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", ".xlsx"),
):
    _KNOWN.add_type(_mime, _suffix)


def sniffed(content: bytes) -> str | None:
    return next((mime for mime, _, mark in _FORMATS if re.match(mark, content[:HEAD_BYTES], re.DOTALL)), None)


def mime_of(head: bytes, claimed: str | None = None) -> str:
    """The content counts for more than what a name or a server claims."""
    return sniffed(head) or (claimed or "").partition(";")[0].strip().lower() or UNKNOWN


def mime_of_name(name: str) -> str | None:
    return _KNOWN.types_map[True].get("." + name.rpartition(".")[2].lower())


def names_media(text: str) -> bool:
    """Whether it ends as the name of an image, audio, video or PDF file does."""
    mime = mime_of_name(text[-8:]) if "." in text[-8:] else None
    return mime is not None and mime.startswith(("image/", "audio/", "video/", "application/pdf"))


def suffix_of(mime: str) -> str:
    return next((suffix for own, suffix, _ in _FORMATS if own == mime), None) or _KNOWN.guess_extension(mime) or ".bin"


def kind_of(mime: str) -> str:
    """The type of ref that suits it."""
    return kind if (kind := mime.partition("/")[0]) in ("image", "audio", "video") else "document"
