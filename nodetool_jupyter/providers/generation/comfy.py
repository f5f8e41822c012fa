"""Version 2 of Comfy's API. The order's settings are a `workflow`, whose inputs may be files."""

import uuid
from typing import Any
from urllib.parse import urljoin

from ...core.values import Json
from ..failures import error_text
from ..transport import form, read_json
from .orders import File, Job, Link, Outcome, Waiting, job_cancelled, job_failed
from .vendor import Vendor


class Comfy(Vendor):
    keeps_own_files = True

    async def start(self) -> Job:
        workflow = {
            id: node | {"inputs": {name: await self._sendable(value) for name, value in node["inputs"].items()}}
            for id, node in self.take("workflow").items()
        }
        once = {"Idempotency-Key": str(uuid.uuid4())}
        job = await self.buy(f"{self.base_url}/api/v2/jobs", {"workflow": workflow}, read_json, once)
        return Job({"id": job["id"]} | {name: urljoin(self.base_url, job["urls"][name]) for name in ("self", "cancel")})

    async def _sendable(self, value: Any) -> Any:
        if not isinstance(value, File):
            return value
        name = value.own_name
        body = form({"content_type": value.media_type, "file_path": name}, [("file", (name, *value.part[1:]))])
        asset = await self.connection.send(f"{self.base_url}/api/v2/assets", body, read_json)
        return {"__type": "core/ASSET", "info": {"id": asset["id"], "file_path": name}}

    async def poll(self, ticket: Json) -> Waiting | Outcome:
        job = await self.connection.get(ticket["self"])
        match job["status"]:
            case "succeeded":
                return Outcome([Link(urljoin(self.base_url, one["url"]), one["node_id"]) for one in job["outputs"]])
            case "canceled":
                raise job_cancelled()
            case "failed" | "expired":
                error = job.get("error") or {"message": job["status"]}
                place = f"node {error['node_id']} ({error.get('class_type')}): " if error.get("node_id") else ""
                raise job_failed(place + error_text(error))
        progress = job.get("progress") or {}
        return Waiting(str(progress.get("message") or job["status"].capitalize())[:80], progress.get("value") or 0)

    async def cancel(self, ticket: Json) -> None:
        await self.connection.send(ticket["cancel"], None, read_json, method="POST")


VENDOR = Comfy
