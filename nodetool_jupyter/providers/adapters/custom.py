"""A provider that the user wrote as a function."""

import asyncio
import inspect

from ...core.errors import ProviderError
from ...core.wording import brief
from ..messages import Request, Turn, Usage
from .adapter import Adapter


class CustomAdapter(Adapter):
    def enforces(self, request: Request) -> bool:
        return False

    async def complete(self, request: Request) -> Turn:
        profile, credentials = self.profile, self.connection.credentials
        assert profile.kind.complete is not None
        try:
            async with asyncio.timeout(profile.request_timeout):
                answer = await asyncio.to_thread(profile.kind.complete, profile, request, credentials.key)
                answer = await answer if inspect.isawaitable(answer) else answer
        except Exception as error:
            message = credentials.hide_in(f"The provider {profile.provider} failed: {type(error).__name__}: {error}")
            answer = ProviderError(message, getattr(error, "kind", "server"))
        if isinstance(answer, ProviderError):
            raise answer
        if not isinstance(answer, str | Turn):
            raise ProviderError(f"The provider {profile.provider} must give text or a Turn, not {brief(answer)}.")
        turn = Turn(answer) if isinstance(answer, str) else answer
        self.connection.listener.on_text(turn.text)
        return turn

    async def list_models(self) -> list[str]:
        return list(self.profile.kind.models)

    async def embed(self, texts: list[str]) -> tuple[list[list[float]], Usage]:
        raise ProviderError(f"The provider {self.profile.provider} has no embeddings.")


ADAPTER = CustomAdapter
