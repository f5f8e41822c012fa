"""`nt.Agent`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..agent.session import Session, mode_named
from ..agent.task import AgentTask
from ..agent.work import Mode
from ..core.errors import NodetoolError
from ..providers.profile import Profile
from ..providers.profiles import profiles
from .workflow import Workflow

if TYPE_CHECKING:
    from ..widgets.chat import Chat

Kinds = str | Iterable[str]


class Agent:
    """Edits a workflow on request. In a notebook it displays as the chat.

    `profile` is a saved profile's name, a `Profile`, or None for the default. The mode "agent" commits its edits,
    "assist" proposes them, and "ask" only reads. `allow` approves kinds of action ahead: python, model, network,
    secrets, files and variables.
    """

    def __init__(
        self, workflow: Workflow, profile: Profile | str | None = None, mode: Mode = "agent", *, allow: Kinds = ()
    ) -> None:
        if isinstance(profile, str):
            profiles.resolve(profile)  # A mistyped name should fail here, not in the chat.
        self.workflow = workflow
        self._session = Session(workflow._desk, profile, mode, allow)
        self._chat: Chat | None = None

    @property
    def mode(self) -> Mode:
        return self._session.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self._session.mode = mode_named(mode)
        self._session.desk.changed()

    @property
    def profile(self) -> Profile | str | None:
        return self._session.profile

    @profile.setter
    def profile(self, profile: Profile | str | None) -> None:
        profiles.resolve(profile)
        self._session.profile = profile
        self._session.desk.changed()

    def ask(self, text: str, *, again: bool = False, allow: Kinds = ()) -> AgentTask:
        """Carry out a request, and give its task once it has ended or waits for you. An interrupt cancels it.

        A request that is already committed to the workflow's file does nothing, unless `again`.
        """
        self.workflow._outside_transaction("ask the agent")
        self.workflow._merge_disk_changes()
        if self.workflow.path and not again and not self._session.current and self._session.has_committed(text):
            print(f"This request was already committed to {self.workflow.path.name}. again=True sends it again.")
            return AgentTask(text, "completed", reason="already committed")
        return self._session.start(text, from_code=True, allow=allow).block()

    def retry(self, profile: Profile | str | None = None) -> AgentTask:
        """Send the last request again, on the conversation as it was before it. What it committed is undone first."""
        if not self._session.tasks:
            raise NodetoolError("There is no request to retry.")
        if profile is not None:
            self.profile = profile
        return self._session.retry(self._session.tasks[-1], from_code=True).block()

    @property
    def tasks(self) -> list[AgentTask]:
        """Every request so far, from the chat too."""
        return list(self._session.tasks)

    @property
    def chat(self) -> Chat:
        """The chat widget, to place in a layout of your own."""
        from ..widgets.chat import Chat

        if self._chat is None or self._chat.comm is None:
            self._chat = Chat(self._session.desk, self._session)
        return self._chat

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.chat.display_data(repr(self))

    def __repr__(self) -> str:
        return f"<Agent for {self.workflow!r}>"
