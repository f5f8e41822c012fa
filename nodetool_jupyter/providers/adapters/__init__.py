"""One adapter for each wire protocol."""

from importlib import import_module

from ..profile import Profile
from .adapter import Adapter


def adapter_for(profile: Profile) -> type[Adapter]:
    kind = profile.kind
    found: type[Adapter] = import_module(f".{'custom' if kind.complete else kind.protocol}", __name__).ADAPTER
    return found
