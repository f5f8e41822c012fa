"""Real Ollama and llama.cpp servers on loopback, with a 135M model. The first start downloads about 1 GB."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from ..support import ROOT
from . import ggml

FOLDER = Path(os.environ.get("NODETOOL_TEST_SERVERS") or ROOT / ".servers")
LLAMA_KEY = "a-key-for-llama-cpp"

_PACKAGES = {"llama": "llama.cpp=9222=cpu*", "ollama": "ollama=0.15.1=cpu*", "whisper": "whisper.cpp=1.8.3"}
_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_OLLAMA_TOOLS = "{{ if .Tools }}<|im_start|>system\n{{range .Tools}} {{.Function.Name}}{{end}}<|im_end|>{{ end }}"
_OLLAMA_CALLS = '{{ range .ToolCalls }}{"name": "{{.Function.Name}}", "arguments": {{.Function.Arguments}}}{{ end }}'
_OLLAMA_TURNS = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}CALLS<|im_end|>\n{{ end }}"
_JINJA = (
    "{% if tools %}<|im_start|>system\nTools:\n{% for tool in tools %}{{ tool | tojson }}\n"
    "{% endfor %}<|im_end|>\n{% endif %}"
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content or '' }}"
    "{% for call in turn.tool_calls or [] %}"
    '<tool_call>{"name": "{{ call.function.name }}", "arguments": '
    "{{ call.function.arguments if call.function.arguments is string else call.function.arguments | tojson }}"
    "}</tool_call>"
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def _run(*command, **options):
    subprocess.run(command, cwd=FOLDER, check=True, capture_output=True, **options)


def _program(package, name):
    FOLDER.mkdir(exist_ok=True)
    if not (FOLDER / package / "bin" / name).exists():
        assert shutil.which("micromamba"), "these tests install their servers with micromamba"
        _run("micromamba", "create", "-y", "-p", FOLDER / package, "-c", "conda-forge", _PACKAGES[package])
    return FOLDER / package / "bin" / name


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _serving(command, health, environment):
    with (FOLDER / "servers.log").open("a") as log:
        process = subprocess.Popen(command, cwd=FOLDER, env=environment, stdout=log, stderr=log)
    try:
        for _ in range(300):
            try:
                httpx.get(health, trust_env=False).raise_for_status()
                break
            except httpx.HTTPError:
                assert process.poll() is None, f"see {log.name}"
                time.sleep(0.2)
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def ollama():
    """Serves `smol`, whose template has no tools, and `smol-tools`."""
    program, url = _program("ollama", "ollama"), f"http://127.0.0.1:{_free_port()}"
    environment = {"HOME": str(FOLDER), "OLLAMA_HOST": url, "OLLAMA_NUM_PARALLEL": "1", "PATH": os.environ["PATH"]}
    with _serving([program, "serve"], url, environment):
        if not (FOLDER / "created").exists():
            from huggingface_hub import snapshot_download

            files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json", "special*.json"]
            snapshot_download(_MODEL, local_dir=FOLDER / "weights", allow_patterns=files)
            plain, calling = (
                _OLLAMA_TURNS.replace("CALLS", calls) + "<|im_start|>assistant\n" for calls in ("", _OLLAMA_CALLS)
            )
            for name, template in (("smol", plain), ("smol-tools", _OLLAMA_TOOLS + calling)):
                settings = "PARAMETER stop <|im_end|>\nPARAMETER num_thread 1"
                (FOLDER / "Modelfile").write_text(f'FROM ./weights\nTEMPLATE """{template}"""\n{settings}\n')
                _run(program, "create", name, "-f", "Modelfile", env=environment)
            (FOLDER / "created").touch()
        yield url


def gguf():
    if not (FOLDER / "q8.gguf").exists():
        with ollama():  # It converts the weights.
            pass
        largest = max((FOLDER / ".ollama/models/blobs").iterdir(), key=lambda path: path.stat().st_size)
        _run(_program("llama", "llama-quantize"), largest, "q8.gguf", "Q8_0", "1")
    return FOLDER / "q8.gguf"


@contextmanager
def whisper_cpp(weights):
    program, port = _program("whisper", "whisper-server"), _free_port()
    (FOLDER / "whisper.bin").write_bytes(b"".join(ggml.convert(weights)))
    url = f"http://127.0.0.1:{port}"
    with _serving([program, "-m", "whisper.bin", "-t", "1", "--port", str(port)], f"{url}/health", {}):
        yield url


@contextmanager
def llama_cpp(*options, tools=True):
    gguf()
    (FOLDER / "tools.jinja").write_text(_JINJA)
    port = _free_port()
    command = [
        *(_program("llama", "llama-server"), "-m", "q8.gguf", "--alias", "smol", "--port", str(port), "--jinja"),
        *("-t", "1", "-c", "2048", "-np", "1", "--offline", "--no-webui", "--api-key", LLAMA_KEY, *options),
        *(["--chat-template-file", "tools.jinja"] if tools else []),
    ]
    with _serving(command, f"http://127.0.0.1:{port}/health", {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}):
        yield f"http://127.0.0.1:{port}"
