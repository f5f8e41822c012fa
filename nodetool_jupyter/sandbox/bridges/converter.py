"""The process that documents.py starts. It answers one request."""

import io
import os
import sys
import threading
import time
from typing import Any

from ..values import decode, encode

_MOST_MEMORY_BYTES = 2 << 30
_MOST_INFLATED_MB = 50


def _pdf_pages(content: bytes) -> list[str]:
    import pypdf

    return [page.extract_text().strip() for page in pypdf.PdfReader(io.BytesIO(content)).pages]


def _unzip(content: bytes) -> dict[str, bytes]:
    import zipfile

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = [entry for entry in archive.infolist() if not entry.is_dir()]
        if sum(entry.file_size for entry in files) > _MOST_INFLATED_MB << 20:
            raise ValueError(f"Zip limit: the archive holds more than {_MOST_INFLATED_MB} MB")
        return {entry.filename: archive.read(entry) for entry in files}


def _convert(name: str, arguments: list[Any]) -> Any:
    if name == "zip.unzip":
        return _unzip(*arguments)
    if name == "pdf.pages":
        return _pdf_pages(*arguments)
    sys.modules["numpy"] = None  # type: ignore[assignment]  # openpyxl would import it, slowly, for nothing.
    from . import workbooks

    return workbooks.parse(*arguments) if name == "xlsx.parse" else workbooks.write(*arguments)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
    os._exit(1)


def main() -> None:
    parent, name, arguments = decode(sys.stdin.buffer.read())
    if sys.platform != "win32":
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY_BYTES, _MOST_MEMORY_BYTES))
    try:
        reply = encode({"value": _convert(name, arguments)})
    except Exception as error:  # A damaged file can raise anything.
        reply = encode({"error": str(error) or type(error).__name__})
    sys.stdout.buffer.write(reply)
