"""The errors that users can catch. `RunError` lives beside the result that it carries."""

import traceback
from typing import Any

from .masking import mask_secrets
from .tracebacks import user_frames, user_traceback


class NodetoolError(Exception):
    """The base of every error that this package raises on purpose."""

    def __str__(self) -> str:
        return mask_secrets(super().__str__())

    def __repr__(self) -> str:
        return mask_secrets(super().__repr__())

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback that is mostly our own frames.
        return [*user_frames(self.__traceback__), f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class WorkflowFileError(NodetoolError):
    """A workflow file cannot be read or written."""


class WorkflowNotFoundError(WorkflowFileError, FileNotFoundError):
    """There is no file at the path."""


class FileChangedError(WorkflowFileError):
    """The file changed on disk, and saving would overwrite that change."""


class EditError(NodetoolError):
    """An edit was refused. The graph is as it was."""


class ConflictError(EditError):
    """A transaction and another edit changed the same thing."""


class ScriptError(NodetoolError):
    """A script is invalid, failed, or failed its tests."""


class ScriptStoreError(ScriptError):
    """The project's script database cannot be read or written."""


class ScriptConflictError(ScriptError):
    """The stored script changed after it was read. Nothing was saved."""


class ProviderError(NodetoolError):
    """A model profile is unusable, or the model's server failed.

    `kind` names the cause, as docs/providers.md lists. `partial` is the turn as far as it had come.
    """

    def __init__(self, message: str, kind: str = "setup", *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.retry_after = kind, retry_after
        self.partial: Any = None


def format_error(error: BaseException) -> str:
    """Return the error's message, with the user's traceback frames unless it is a `NodetoolError`."""
    return str(error) if isinstance(error, NodetoolError) else user_traceback(error)


def mask_exception(error: BaseException | None) -> BaseException | None:
    """Return `error` for use as a cause, or if Python would print a secret for it, a masked substitute."""
    if error is None or mask_secrets(text := "".join(traceback.format_exception(error))) == text:
        return error
    return NodetoolError(user_traceback(error))


def summarize_error(error: BaseException) -> str:
    """Return the error's type and message, without a traceback."""
    if isinstance(error, NodetoolError):
        return str(error)
    return mask_secrets(f"{type(error).__name__}: {error}".rstrip(": "))
