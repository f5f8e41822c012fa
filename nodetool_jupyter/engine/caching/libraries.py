"""Tells installed libraries, which count by version, from user code, which counts by content."""

import functools
import importlib.util
import os
import site
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

PACKAGE_NAME = __name__.partition(".")[0]

_SITE_DIRECTORIES = (*site.getsitepackages(), site.getusersitepackages())
_STDLIB_DIRECTORY = sysconfig.get_path("stdlib")
_PACKAGE_DIRECTORY = str(Path(__file__).parents[2])
_LIBRARY_PREFIXES = tuple(path + os.sep for path in (*_SITE_DIRECTORIES, _STDLIB_DIRECTORY, _PACKAGE_DIRECTORY))
_MAIN_MODULES = ("", "__main__", "__mp_main__")


def is_installed(module_name: str | None) -> bool:
    """Return whether the module is part of Python or of an installed distribution."""
    return get_library_version(module_name) is not None


def is_library_path(path: str) -> bool:
    return path.startswith(_LIBRARY_PREFIXES)


def get_library_version(module_name: str | None) -> str | None:
    """Return the version of the library that contains the module, or None for user code. Imports nothing."""
    name = (module_name or "").partition(".")[0]
    if name in _MAIN_MODULES:
        return None
    if (module := sys.modules.get(name)) is not None:
        spec = getattr(module, "__spec__", None)
    else:
        spec = importlib.util.find_spec(name)
    if spec is None:
        return None
    location = next(iter(spec.submodule_search_locations or ()), spec.origin)
    version = _find_version(name, location or "")
    # After `pip install --upgrade`, a kernel still runs the version that it imported.
    loaded_version = getattr(module, "__dict__", {}).get("__version__")
    if version is not None and isinstance(loaded_version, str) and loaded_version != version:
        return f"{version} {loaded_version}"
    return version


@functools.cache
def _find_version(name: str, location: str) -> str | None:
    path = Path(location)
    if name == PACKAGE_NAME:
        return metadata.version("nodetool-jupyter")
    is_in_site = location.startswith(_SITE_DIRECTORIES)
    if location in ("built-in", "frozen") or (location.startswith(_STDLIB_DIRECTORY + os.sep) and not is_in_site):
        return "{}.{}".format(*sys.version_info)
    # An editable install has no RECORD beside its source, so it is user code.
    for pattern in (f"{name.lstrip('_')}-*.dist-info", "*.dist-info"):
        owners = [entry for entry in sorted(path.parent.glob(pattern)) if _lists_path(entry, path.name)]
        if owners:
            return " ".join(entry.stem.rpartition("-")[2] for entry in owners)
    if is_in_site or path.suffix in (".so", ".pyd"):
        return f"modified {path.stat().st_mtime_ns}"
    return None


def _lists_path(dist_info: Path, top_level_name: str) -> bool:
    record = "\n" + (metadata.PathDistribution(dist_info).read_text("RECORD") or "")
    return f"\n{top_level_name}/" in record or f"\n{top_level_name}," in record
