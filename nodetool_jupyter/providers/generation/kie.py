"""KIE's tasks. It has no way to cancel one, and publishes no schemas."""

import json
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from ...core.errors import ProviderError
from ...core.values import Json
from ..failures import failure
from ..transport import UNSETTLED, Connection, read_json
from .fitting import fitted, guessed_inputs
from .orders import File, Job, Link, Outcome, Waiting, job_failed
from .vendor import Vendor

_UPLOADS = "https://kieai.redpandaai.co"
_LIST: Json = {"type": "array"}
_WAN: Json = {"prompt": {}, "duration": {"enum": ["5", "10", "15"]}, "resolution": {"enum": ["720p", "1080p"]}}
_KLING: Json = {"prompt": {}, "duration": {"enum": ["5", "10"], "needed": True}}
_INPUTS: dict[str, dict[str, Json]] = {
    "nano-banana-2": {"prompt": {}, "image_input": _LIST, "aspect_ratio": {}, "resolution": {}},
    "topaz/image-upscale": {"image_url": {}, "upscale_factor": {"type": "string"}},
    "recraft/remove-background": {"image": {}},
    "wan/2-6-text-to-video": _WAN,
    "wan/2-6-image-to-video": _WAN | {"image_urls": _LIST},
    "kling-2.6/text-to-video": _KLING | {"aspect_ratio": {}},
    "kling-2.6/image-to-video": _KLING | {"image_urls": _LIST},
}


class Kie(Vendor):
    def checked(self, answer: Any) -> Any:
        if (code := answer.get("code", 200)) != 200:
            raise failure(f"KIE answered {code}", answer, code)
        return answer["data"]

    async def start(self) -> Job:
        model = self.profile.model
        inputs = _INPUTS.get(model) or guessed_inputs(self, image_urls=_LIST, duration={"type": "string"})
        fields = {name: await self._sendable(value) for name, value in fitted(self, inputs).items()}
        if model.startswith("kling-2.6/"):
            fields.setdefault("sound", False)
        answer = await self.buy(f"{self.base_url}/api/v1/jobs/createTask", {"model": model, "input": fields}, read_json)
        try:
            return Job({"id": self.checked(answer)["taskId"]})
        except ProviderError as error:
            if answer["code"] >= 500:
                raise ProviderError(f"{error} {UNSETTLED}", "unsettled") from None
            self.was_refused()
            raise

    async def _sendable(self, value: Any) -> Any:
        if isinstance(value, list):
            return [await self._sendable(one) for one in value]
        return await self._upload(value) if isinstance(value, File) else value

    async def _upload(self, file: File) -> str:
        host = self.profile.upload_endpoint.rstrip("/") or self.base_url
        body = {"base64Data": file.data_url, "uploadPath": "nodetool-jupyter", "fileName": file.own_name}
        connection = Connection(replace(self.profile, endpoint=host), self.connection.credentials)
        try:
            return str(self.checked(await connection.post(f"{host}/api/file-base64-upload", body))["downloadUrl"])
        except ProviderError as error:
            if error.kind != "model" or self.profile.upload_endpoint:
                raise
        advice = f'To send the file and your key there, give the profile upload_endpoint="{_UPLOADS}".'
        raise ProviderError(f"KIE takes uploads on another host than the profile's. {advice}")

    async def poll(self, ticket: Json) -> Waiting | Outcome:
        answer = await self.connection.get(f"{self.base_url}/api/v1/jobs/recordInfo?taskId={quote(ticket['id'])}")
        task = self.checked(answer)
        if task["state"] == "fail":
            raise job_failed(task.get("failMsg"))
        if task["state"] == "success":
            return Outcome([*map(Link, json.loads(task["resultJson"])["resultUrls"])])
        return Waiting(
            "Working" if task["state"] == "generating" else "In the queue", (task.get("progress") or 0) / 100
        )


VENDOR = Kie
