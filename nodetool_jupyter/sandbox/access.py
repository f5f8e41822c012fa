"""What one body may reach. The layers above decide it, and the bridges enforce it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..core.errors import ScriptError
from ..core.grants import Grant
from ..core.masking import Mask
from ..core.tools import Tool


@dataclass(frozen=True)
class TimelineLink:
    """Decides which timeline a save without an id updates. With the defaults, each save makes a new one."""

    script_id: str | None = None
    timeline_id: str | None = None
    """The one that the script's document names."""
    note: Callable[[str], None] = lambda timeline_id: None


@dataclass(frozen=True)
class Access:
    """The defaults allow nothing. Functions stand for what most bodies never need, and takes time to find."""

    secrets: Collection[str] = ()
    """The secrets that the body declares."""
    find_grant: Callable[[], Grant] = Grant
    read_secret: Callable[[str], str | None] = lambda name: None
    find_tools: Callable[[Access], Mapping[str, Tool]] = lambda access: {}
    call_nodes: Callable[..., Any] | None = None
    """Makes the bridge through which it calls nodes."""
    mask: Mask = field(default_factory=Mask)
    granting: str = ""
    """The Python call that gives this body a grant, with `{}` for its argument."""
    timeline_link: TimelineLink = TimelineLink()

    @cached_property
    def grant(self) -> Grant:
        grant = self.find_grant()
        return Grant(grant.secrets.intersection(self.secrets), grant.folders, grant.local_network)

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        return self.find_tools(self)

    def refusal(self, reason: str, argument: str, flag: str) -> ScriptError:
        call = self.granting.replace("{}", argument)
        return ScriptError(f"{reason}." + (f" To allow it, call {call} or pass --grant {flag}" if call else ""))
