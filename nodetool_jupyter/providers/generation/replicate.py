"""Replicate's predictions. A model is `owner/name`, or `owner/name:version`."""

import re
from typing import Any

from ...core.errors import ProviderError
from ...core.values import Json
from ..transport import form, read_json
from .fitting import fitted, guessed_inputs, inputs_in, outcome_in
from .orders import File, Job, Outcome, Waiting, job_cancelled, job_failed
from .vendor import Vendor, unless_absent

_MOST_INLINE_BYTES = 256 << 10


class Replicate(Vendor):
    async def start(self) -> Job:
        model, _, pinned = self.in_path(self.profile.model).partition(":")
        home = f"{self.base_url}/models/{model}"
        facts = await unless_absent(self.connection, f"{home}/versions/{pinned}" if pinned else home) or {}
        version = facts if pinned else facts.get("latest_version") or {}
        try:
            inputs = inputs_in(version["openapi_schema"], {"$ref": "Input"})
        except LookupError, TypeError:
            inputs = guessed_inputs(self)
        body = {"input": {name: await self._sendable(value) for name, value in fitted(self, inputs).items()}}
        if not pinned:
            try:
                return Job({"id": (await self.buy(f"{home}/predictions", body, read_json))["id"]})
            except ProviderError as error:
                if error.kind != "model" or "id" not in version:  # Only an official model has that route.
                    raise
        answer = await self.buy(f"{self.base_url}/predictions", body | {"version": pinned or version["id"]}, read_json)
        return Job({"id": answer["id"]})

    async def _sendable(self, value: Any) -> Any:
        if isinstance(value, list):
            return [await self._sendable(one) for one in value]
        if not isinstance(value, File):
            return value
        if len(value.content) <= _MOST_INLINE_BYTES:
            return value.data_url
        stored = await self.connection.send(f"{self.base_url}/files", form({}, [("content", value.part)]), read_json)
        return stored["urls"]["get"]

    async def poll(self, ticket: Json) -> Waiting | Outcome:
        state = await self.connection.get(f"{self.base_url}/predictions/{self.in_path(ticket['id'])}")
        match state["status"]:
            case "succeeded":
                return outcome_in(self, state["output"])
            case "failed":
                raise job_failed(state.get("error"))
            case "canceled" | "aborted":
                raise job_cancelled()
        percents = re.findall(r"(\d{1,3})%\s*\|", (state.get("logs") or "")[-2000:])
        return Waiting("Starting" if state["status"] == "starting" else "Working", int([0, *percents][-1]) / 100)

    async def cancel(self, ticket: Json) -> None:
        url = f"{self.base_url}/predictions/{self.in_path(ticket['id'])}/cancel"
        await self.connection.send(url, None, read_json, method="POST")


VENDOR = Replicate
