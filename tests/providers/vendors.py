"""The media vendors on loopback, written from their docs. Each has its own port, and results lie on another."""

import base64
import io
import json
import re
import threading
import wave
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from PIL import Image

import nodetool_jupyter as nt

from .wire import KEY

HEARD = "The quick brown fox."
SAMPLES = bytes(range(200))
MP4 = b"\0\0\0\x18ftypmp42" + bytes(16)
MP3 = b"ID3\4" + bytes(16)
PATHS = {"gemini": "/v1beta/openai"}


def png(colour="red", size=(8, 6)):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), "png")
    return file.getvalue()


def wav(rate=8000, channels=1):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((channels, 2, rate, 0, "NONE", ""))
        sound.writeframes(SAMPLES * 40)
    return file.getvalue()


def b64(content):
    return base64.b64encode(content).decode()


FILES = {"out.png": png("blue"), "out.mp4": MP4, "out.wav": wav()}


def result_for(model):
    """The name of the file that a model makes, or None for a transcript."""
    found = (("whisper", None), ("video|[ti]2v", "out.mp4"), ("kokoro", "out.wav"), ("", "out.png"))
    return next(name for pattern, name in found if re.search(pattern, model, re.IGNORECASE))


class Server:
    """`seen` has each request. `instead[pattern]` holds answers that come before the usual one; None drops the line."""

    def __init__(self, storage=None):
        self.seen, self.instead, self.storage, self.jobs, self.polls = [], {}, storage, {}, 1
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def profile(self, provider, **fields):
        return nt.Profile.preset(provider, endpoint=self.url + PATHS.get(provider, ""), env_var="MY_KEY", **fields)

    def asked(self, pattern):
        return [request for request in self.seen if re.search(pattern, request.line)]

    def answer(self, request):
        self.seen.append(request)
        for pattern, answers in self.instead.items():
            if answers and re.search(pattern, request.line):
                return answer() if callable(answer := answers.pop(0)) else answer
        for pattern, header, route in self.routes():
            if match := re.fullmatch(pattern, request.line):
                name, _, scheme = (header or "").partition(":")
                if header and request.headers.get(name) != f"{scheme} {KEY}".strip():
                    return 401, {"detail": "No valid key was sent."}
                return route(request, *match.groups())
        return 404, {"detail": "Not found"}

    def routes(self):
        return [(r"GET /([\w.]+)", None, lambda _, name: FILES[name])]

    def new_job(self, model):
        self.jobs[id := f"job{len(self.jobs)}"] = SimpleNamespace(model=model, polls=0, cancelled=False)
        return id

    def state(self, id, waiting, done, cancelled=None):
        job = self.jobs[id]
        job.polls += 1
        return cancelled if job.cancelled else waiting if job.polls <= self.polls else done

    def cancel(self, request, id):
        self.jobs[id].cancelled = True
        return {}

    def link(self, id):
        return (name := result_for(self.jobs[id].model)) and f"{self.storage.url}/{name}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        content = self.rfile.read(int(self.headers.get("content-length") or 0))
        kind, body = self.headers.get("content-type", ""), content
        if "json" in kind:
            body = json.loads(content or "null")
        elif "multipart" in kind:
            body = {}
            form = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + content, policy=policy.HTTP)
            for part in form.iter_parts():
                name, value = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
                value = (part.get_filename(), value, part.get_content_type()) if part.get_filename() else value.decode()
                body[name] = [*body.get(name, ()), value] if name.endswith("[]") else value
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.owner.answer(
            SimpleNamespace(line=f"{self.command} {self.path}", headers=headers, body=body)
        )
        if answer is None:
            self.close_connection = True
            return
        status, body, *more = answer if isinstance(answer, tuple) else (200, answer)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        try:
            self.send_response(status)
            for name, value in {"Content-Type": kind, "Content-Length": len(content), **dict(*more)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)
        except ConnectionError:
            self.close_connection = True

    do_GET = do_POST = do_PUT = do_HEAD = _serve  # noqa: N815

    def log_message(self, *_):
        pass


BEARER = "authorization:Bearer"


class OpenAI(Server):
    def routes(self):
        drawn = {"created": 1, "data": [{"b64_json": b64(FILES["out.png"])}], "output_format": "png"}
        drawn["usage"] = {"input_tokens": 10, "output_tokens": 1000, "input_tokens_details": {"image_tokens": 0}}
        heard = {"text": HEARD, "usage": {"type": "duration", "seconds": 3600}}
        return [
            (r"POST /v1/images/(?:generations|edits)", BEARER, lambda _: drawn),
            (r"POST /v1/audio/speech", BEARER, lambda _: MP3),
            (r"POST /v1/audio/transcriptions", BEARER, lambda _: heard),
        ]


class Gemini(Server):
    def routes(self):
        key, elsewhere = "x-goog-api-key", {"Location": f"{self.storage.url}/out.mp4"}
        video = {"type": "video", "mime_type": "video/mp4", "uri": f"{self.url}/v1beta/files/f1:download?alt=media"}
        filmed = {"id": "v1_a", "status": "completed", "steps": [{"type": "model_output", "content": [video]}]}
        return [
            (r"POST /v1beta/models/(.*):generateContent", key, self._generate),
            (r"POST /v1beta/interactions", key, lambda _: self.new_job("") and filmed),
            (r"GET /v1beta/files/f1", key, lambda _: {"state": self.state("job0", "PROCESSING", "ACTIVE")}),
            (r"GET /v1beta/files/f1:download\?alt=media", key, lambda _: (302, b"", elsewhere)),
        ]

    def _generate(self, request, model):
        parts = {
            "IMAGE": [
                {"inlineData": {"mimeType": "image/png", "data": b64(png("grey"))}, "thought": True},
                {"inlineData": {"mimeType": "image/png", "data": b64(FILES["out.png"])}},
            ],
            "AUDIO": [{"inlineData": {"mimeType": "audio/L16;codec=pcm;rate=8000", "data": b64(SAMPLES * 40)}}],
            "TEXT": [{"text": HEARD}],
        }[(modality := request.body["generationConfig"].get("responseModalities", ["TEXT"])[0])]
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 1000}
        usage["candidatesTokensDetails"] = [{"modality": modality, "tokenCount": 1000}]
        return {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage}


def _text(*choices, **more):
    return {"type": "string", **({"enum": list(choices)} if choices else {}), **more}


_SIZE = {"anyOf": [{"$ref": "#/components/schemas/ImageSize"}, _text("square_hd", "landscape_4_3")]}
_KLING = {"prompt": _text(), "duration": _text("5", "10", default="5"), "negative_prompt": _text()}
_FAL_INPUTS = {
    "schnell": {"prompt": _text(), "image_size": _SIZE, "seed": {"anyOf": [{"type": "integer"}, {"type": "null"}]}},
    "kontext": {"image_url": _text(), "prompt": _text(), "aspect_ratio": _text("1:1", "16:9")},
    "esrgan": {"image_url": _text(), "scale": {"type": "number", "minimum": 1, "maximum": 8}},
    "birefnet": {"image_url": _text()},
    "text-to-video": _KLING | {"aspect_ratio": _text("16:9", "9:16")},
    "image-to-video": {"start_image_url": _text()} | _KLING,
    "kokoro": {"prompt": _text(), "voice": _text("af_heart", "am_adam"), "speed": {"type": "number"}},
    "whisper": {"audio_url": _text(), "language": _text("en", "de")},
}


class Fal(Server):
    key, prefix, query = "authorization:Key", "", ""

    def routes(self):
        home, end = self.prefix + r"/fal-ai/[\w-]+/requests/(\w+)", self.query
        return [
            (r"GET /api/openapi/queue/openapi.json\?endpoint_id=(.*)", None, self._schema),
            (f"GET {home}/status{end}(?:\\?logs=\\w+)?", self.key, self._status),
            (f"GET {home}{end}", self.key, self._result),
            (f"PUT {home}/cancel{end}", self.key, self.cancel),
            (rf"POST {self.prefix}/(fal-ai/[\w./-]+){end}", self.key, self._submit),
        ]

    def _schema(self, request, model):
        if not (inputs := next((inputs for name, inputs in _FAL_INPUTS.items() if name in model), None)):
            return 404, {}
        schemas = {"In": {"properties": inputs, "required": [next(iter(inputs))]}}
        schemas["ImageSize"] = {"type": "object", "properties": {"width": {}, "height": {}}}
        posting = {"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/In"}}}}}
        return {"paths": {"/status": {"get": {}}, f"/{model}": {"post": posting}}, "components": {"schemas": schemas}}

    def _submit(self, request, model):
        id, host = self.new_job(model), "https://queue.fal.run" if self.prefix else self.url
        home = f"{host}/{'/'.join(model.split('/')[:2])}/requests/{id}"
        links = {"response_url": home, "status_url": f"{home}/status", "cancel_url": f"{home}/cancel"}
        return {"request_id": id, "status": "IN_QUEUE", **links}

    def _status(self, request, id):
        done = {"status": "COMPLETED", "logs": None}
        cancelled = done | {"error": "Request was cancelled", "error_type": "client_cancelled"}
        return self.state(id, (202, {"status": "IN_QUEUE", "queue_position": 3}), done, cancelled)

    def _result(self, request, id):
        link = self.link(id)
        name = link and {"png": "images", "mp4": "video", "wav": "audio"}[link[-3:]]
        return {name: [{"url": link}] if name == "images" else {"url": link}} if link else {"text": HEARD}


class HuggingFace(Fal):
    key, prefix, query = BEARER, "/fal-ai", r"\?_subdomain=queue"

    def routes(self):
        serve = lambda _, model: FILES[name] if (name := result_for(model)) else {"text": HEARD}  # noqa: E731
        return [
            (r"GET /api/models/(.*)\?expand=inferenceProviderMapping", None, self._hosts),
            (r"POST /hf-inference/models/(.*)", BEARER, serve),
            *super().routes(),
        ]

    def _hosts(self, request, model):
        task = {"T2V": "text-to-video", "I2V": "image-to-video"}.get(model.split("-")[-2:][0])
        hosts = {"fal-ai": f"fal-ai/wan/{task}"} if task else {"hf-inference": model}
        hosts = {"wavespeed": "other"} | ({} if "elsewhere" in model else hosts)
        return {"inferenceProviderMapping": {host: {"status": "live", "providerId": id} for host, id in hosts.items()}}


_REPLICATE_INPUTS = {
    "schnell": {"prompt": _text(), "aspect_ratio": {"allOf": [{"$ref": "#/components/schemas/aspect_ratio"}]}},
    "kontext": {"prompt": _text(), "input_image": _text()},
    "esrgan": {"image": _text(), "scale": {"type": "number"}},
    "remover": {"image": _text()},
    "t2v": {"prompt": _text(), "resolution": _text("480p", "720p", default="480p")},
    "i2v": {"image": _text(), "prompt": _text()},
    "kokoro": {"text": _text(), "voice": _text()},
    "whisper": {"audio": _text(), "initial_prompt": _text()},
}


class Replicate(Server):
    def routes(self):
        stored = {"id": "f1", "urls": {"get": f"{self.url}/v1/files/f1"}}
        return [
            (r"GET /v1/account", BEARER, lambda _: {}),
            (r"GET /v1/models/([^/]+/[^/]+)", BEARER, lambda _, model: {"latest_version": self._version(model)}),
            (r"GET /v1/models/(.+)/versions/\w+", BEARER, lambda _, model: self._version(model)),
            (r"POST /v1/models/(black-forest-labs/.+|wan-video/.+)/predictions", BEARER, self._submit),
            (r"POST /v1/predictions", BEARER, lambda request: self._submit(request, request.body["version"])),
            (r"POST /v1/files", BEARER, lambda _: (201, stored)),
            (r"GET /v1/predictions/(\w+)", BEARER, self._status),
            (r"POST /v1/predictions/(\w+)/cancel", BEARER, lambda r, id: self.cancel(r, id) | self._status(r, id)),
        ]

    def _version(self, model):
        name = next(name for name in _REPLICATE_INPUTS if name in model)
        schemas = {"Input": {"properties": _REPLICATE_INPUTS[name]}, "aspect_ratio": _text("1:1", "16:9")}
        return {"id": f"5c7d{name}", "openapi_schema": {"components": {"schemas": schemas}}}

    def _submit(self, request, model):
        return 201, {"id": self.new_job(model), "status": "starting", "model": model, "version": "v"}

    def _status(self, request, id):
        output = [link] if (link := self.link(id)) else {"transcription": HEARD}
        waiting = {"status": "processing", "logs": " 10%|# | 1/10\n 40%|#### | 4/10"}
        state = self.state(id, waiting, {"status": "succeeded", "output": output}, {"status": "canceled"})
        return {"id": id, "model": self.jobs[id].model, "version": "v", **state}


class Kie(Server):
    def routes(self):
        wrapped = lambda **data: {"code": 200, "msg": "success", "data": data}  # noqa: E731
        return [
            (r"GET /api/v1/chat/credit", BEARER, lambda _: wrapped()),
            (r"POST /api/file-base64-upload", BEARER, lambda _: wrapped(downloadUrl="https://files.example/in.png")),
            (r"POST /api/v1/jobs/createTask", BEARER, lambda r: wrapped(taskId=self.new_job(r.body["model"]))),
            (r"GET /api/v1/jobs/recordInfo\?taskId=(\w+)", BEARER, lambda _, id: wrapped(**self._status(id))),
        ]

    def _status(self, id):
        done = {"state": "success", "resultJson": json.dumps({"resultUrls": [self.link(id)]})}
        return self.state(id, {"state": "generating"}, done)


class ElevenLabs(Server):
    def routes(self):
        return [
            (r"GET /v1/models", "xi-api-key", lambda _: []),
            (r"POST /v1/text-to-speech/\w+\?output_format=\w+", "xi-api-key", lambda _: MP3),
            (r"POST /v1/speech-to-text", "xi-api-key", lambda _: {"text": HEARD, "language_code": "en", "words": []}),
        ]


class Whisper(Server):
    def routes(self):
        return [
            (r"GET /health", None, lambda _: {"status": "ok"}),
            (r"POST /inference", None, lambda _: {"text": " The quick\n brown fox.\n"}),
        ]


_WHEN = "2027-01-01T00:00:00Z"


class Comfy(Server):
    def routes(self):
        asset = {"id": "a1", "hash": None, "size_bytes": 1, "content_type": "image/png", "created_at": _WHEN}
        asset |= {"url": f"{self.storage.url}/out.png", "url_expires_at": _WHEN}
        return [
            (r"GET /api/v2/jobs\?limit=1", BEARER, lambda _: {"jobs": []}),
            (r"POST /api/v2/assets", BEARER, lambda _: (201, asset)),
            (r"POST /api/v2/jobs", BEARER, lambda _: (201, self._job(self.new_job(""), "queued"))),
            (r"GET /api/v2/jobs/(\w+)", BEARER, self._status),
            (r"POST /api/v2/jobs/(\w+)/cancel", BEARER, self.cancel),
        ]

    def _status(self, request, id):
        return self._job(id, self.state(id, "running", "succeeded", "canceled"))

    def _job(self, id, status):
        made = {"node_id": "9", "name": "a.png", "type": "image", "content_type": "image/png", "size_bytes": 1}
        made |= {"id": "a2", "hash": None, "url": self.link(id), "url_expires_at": _WHEN}
        urls = {"self": f"/api/v2/jobs/{id}", "events": "/events", "cancel": f"/api/v2/jobs/{id}/cancel"}
        job = dict.fromkeys(("started_at", "completed_at", "queue_position", "progress", "error"))
        outputs = [made] * (status == "succeeded")
        return job | {
            "id": id,
            "status": status,
            "created_at": _WHEN,
            "expires_at": _WHEN,
            "outputs": outputs,
            "urls": urls,
        }


SERVERS = {"openai": OpenAI, "openai_compatible": OpenAI, "gemini": Gemini, "huggingface": HuggingFace, "fal_ai": Fal}
SERVERS |= {"replicate": Replicate, "kie": Kie, "elevenlabs": ElevenLabs, "whisper_cpp_server": Whisper, "comfy": Comfy}

PROMPT = {"prompt": "a fox"}
IMAGE, AUDIO = ({"type": kind, "data": b64(content)} for kind, content in (("image", png()), ("audio", wav())))
NODES = {
    "text_to_image": ("nodetool.image.TextToImage", PROMPT),
    "image_to_image": ("nodetool.image.ImageToImage", PROMPT | {"image": [IMAGE]}),
    "upscale_image": ("nodetool.image.Upscale", {"image": IMAGE}),
    "remove_background": ("nodetool.image.RemoveBackground", {"image": IMAGE}),
    "text_to_video": ("nodetool.video.TextToVideo", PROMPT),
    "image_to_video": ("nodetool.video.ImageToVideo", PROMPT | {"image": [IMAGE]}),
    "text_to_speech": ("nodetool.audio.TextToSpeech", {"text": HEARD}),
    "automatic_speech_recognition": ("nodetool.text.AutomaticSpeechRecognition", {"audio": AUDIO}),
}


def workflow_for(capability, **values):
    kind, usual = NODES[capability]
    wf = nt.Workflow()
    wf.add("nodetool.output.Output", "out", name="out", value=wf.add(kind, "node", **usual | values))
    return wf
