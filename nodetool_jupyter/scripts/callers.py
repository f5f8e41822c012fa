"""Who is calling a script operation, and so what the code that it runs may reach."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..core.errors import ScriptError
from ..core.grants import Grant
from ..core.masking import Mask
from ..core.secrets import read_secret
from ..core.tools import Tool
from ..providers.credentials import get_environment_keys, known_keys
from ..providers.profiles import profiles
from ..sandbox.access import Access

MAX_DEPTH = 4
CODE_AUTHOR = "code in the sandbox"
AGENT_AUTHOR = "the agent"
CELL_AUTHOR = "a cell"
FILE_AUTHOR = "a change on disk"
# A file may come from git or from code with a directory grant, so it is not known to be the user's.
_UNTRUSTED_AUTHORS = (CODE_AUTHOR, AGENT_AUTHOR, FILE_AUTHOR)

_node_bridge: Callable[..., Any] | None = None


def offer_nodes(bridge: Callable[..., Any]) -> None:
    """The node library lies above this layer, and hands itself in."""
    global _node_bridge
    _node_bridge = bridge


@dataclass(frozen=True)
class Caller:
    author: str = "Python"
    """Recorded on the versions that it saves."""
    access: Access | None = None
    """Set when the caller is itself code in the sandbox."""
    chain: tuple[tuple[str, str], ...] = ()
    """The id and name of each script that is running, outermost first."""

    def entering(self, id: str, name: str) -> Caller:
        path = " → ".join([*(name for _, name in self.chain), name])
        if any(id == running for running, _ in self.chain):
            raise ScriptError(f"Scripts call each other in a cycle: {path}.")
        if len(self.chain) >= MAX_DEPTH:
            raise ScriptError(f"Depth limit: scripts may be nested {MAX_DEPTH} deep, and this is {path}.")
        return replace(self, chain=(*self.chain, (id, name)))

    def access_for(
        self,
        find_own_grant: Callable[[], Grant],
        secrets: Collection[str],
        granting: str,
        tools_for: Callable[[Caller], Mapping[str, Tool]],
        written_by: str = "",
    ) -> Access:
        outer = self.access

        def find_grant() -> Grant:
            if outer is None:
                return find_own_grant()
            # Otherwise any code could rewrite a script that granted code calls, and so take its secrets.
            return outer.grant & find_own_grant() if written_by in _UNTRUSTED_AUTHORS else outer.grant

        return Access(
            secrets,
            find_grant,
            _read_guest_secret,
            lambda access: tools_for(Caller(CODE_AUTHOR, access, self.chain)),
            _node_bridge,
            outer.mask if outer else Mask(pieces=True),
            outer.granting if outer else granting,
        )


def _read_guest_secret(name: str) -> str | None:
    value = read_secret(name)
    has_key = value and (known_keys.is_found_in(value) or any(key in value for key in get_environment_keys()))
    if has_key or name in profiles.key_variables():
        raise ScriptError(f"{name} is a model provider's key, which goes only to that provider and never to a script")
    return value
