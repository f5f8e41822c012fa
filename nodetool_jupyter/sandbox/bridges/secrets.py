"""`nodetool.secrets` and `getSecret`."""

from ...core.errors import ScriptError
from ...core.secrets import given_to_code
from ...core.wording import suggest
from ..access import Access


def call_secrets(access: Access, member: str, name: object = None) -> list[str] | str | None:
    if member == "list":
        return sorted(name for name in access.grant.secrets if access.read_secret(name) is not None)
    if not isinstance(name, str) or name not in access.secrets:
        raise ScriptError(f"The secret {name!r} is not declared. {suggest(str(name), access.secrets, 'secrets')}")
    if name not in access.grant.secrets:
        raise access.refusal(f"The secret {name} is not granted to this code", f'secrets="{name}"', f"secret:{name}")
    value = access.read_secret(name)
    if value is not None:
        access.mask.add(value, name)
        given_to_code.add(value, name)
    elif member == "get":
        raise ScriptError(
            f"The secret {name} is not set. Store it with nt.secrets.store, or in the environment variable of that name"
        )
    return value
