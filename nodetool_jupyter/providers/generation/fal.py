"""fal's queue."""

import json
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from ...core.errors import ProviderError
from ...core.values import Json
from ..capabilities import CAPABILITIES
from ..catalog import provider_named
from ..profile import origin_of
from ..transport import read_json
from .fitting import fitted, guessed_inputs, inputs_in, outcome_in, with_data_urls
from .orders import Job, Outcome, Waiting, job_cancelled, job_failed
from .vendor import Vendor


class Fal(Vendor):
    query = ""

    async def start(self) -> Job | Outcome:
        return await self.enqueue(self.profile.model)

    async def enqueue(self, model: str) -> Job:
        fields = with_data_urls(fitted(self, await self._inputs(self.in_path(model))))
        answer = await self.buy(f"{self.base_url}/{model}{self.query}", fields, read_json)
        links = {name: self._own(answer[f"{name}_url"]) for name in ("status", "response", "cancel")}
        return Job({"id": answer["request_id"], **links})

    async def _inputs(self, model: str) -> dict[str, Json]:
        path = f"/api/openapi/queue/openapi.json?endpoint_id={quote(model)}"
        document = await self.look_up(path, provider_named("fal_ai").catalog)
        try:
            posting = next(route["post"] for route in document["paths"].values() if "post" in route)
            return inputs_in(document, posting["requestBody"]["content"]["application/json"]["schema"])
        except LookupError, TypeError, StopIteration:
            image: Json = (
                {"image_urls": {"type": "array"}} if len(self.left.get("image", ())) > 1 else {"image_url": {}}
            )
            inputs = guessed_inputs(self, **image, audio_url={})
            if CAPABILITIES[self.order.capability] == "image_model":
                return (
                    {name: {} for name in inputs if name != "aspect_ratio"} | image | {"image_size": {"properties": {}}}
                )
            return inputs

    def _own(self, link: str) -> str:
        """Behind a gateway, the links still name fal, where the gateway's key must not go."""
        return link if origin_of(link) == self.profile.origin else self.base_url + urlsplit(link).path + self.query

    async def poll(self, ticket: Json) -> Waiting | Outcome:
        state = await self.connection.get(ticket["status"])
        if state["status"] == "IN_QUEUE":
            return Waiting(f"In the queue behind {state.get('queue_position', 0)}")
        if state["status"] != "COMPLETED":
            return Waiting("Working")
        if state.get("error"):
            raise job_cancelled() if "cancel" in json.dumps(state.get("error_type")) else job_failed(state["error"])
        try:
            return outcome_in(self, await self.connection.get(ticket["response"]))
        except ProviderError as error:
            # The model's own error, such as one about its input, is the answer here.
            if error.kind != "server":
                raise
            raise job_cancelled() if "cancelled" in str(error) else job_failed(error) from None

    async def cancel(self, ticket: Json) -> None:
        await self.connection.send(ticket["cancel"], None, _ignore, method="PUT")


async def _ignore(response: httpx.Response) -> Any:
    return await response.aread()


VENDOR = Fal
