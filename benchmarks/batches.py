"""`wf.map` at two sizes: through a plain function, and through a model on a loopback server in another process.

python -m benchmarks.batches
"""

import asyncio
import json
import multiprocessing
import os
import tempfile
import time

import pandas as pd
import psutil

import nodetool_jupyter as nt

ANSWER = {"choices": [{"delta": {"content": '{"value": "bug"}'}, "finish_reason": "stop"}]}
EVENT = f"data: {json.dumps(ANSWER | {'usage': {'prompt_tokens': 90, 'completion_tokens': 6}})}\n\ndata: [DONE]\n\n"
REPLY = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(EVENT)}\r\n\r\n{EVENT}".encode()


class Answering(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        if data.endswith(b"}"):
            self.transport.write(REPLY)


def serve(ports):
    async def forever():
        server = await asyncio.get_running_loop().create_server(Answering, "127.0.0.1", 0)
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(forever())


def length(text: str) -> int:
    return len(text)


def measure(title, wf, rows, **options):
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    assert wf.map(rows, **options)["error"].isna().all()
    seconds, grown = time.perf_counter() - began, (psutil.Process().memory_info().rss - before) / 2**20
    each = seconds / len(rows) * 1e6
    print(f"== {title}, {len(rows):,} rows: {seconds:.1f} s, {each:,.0f} µs per row, {grown:.0f} MB more")


def workflow(kind, **values):
    wf = nt.Workflow()
    wf.add(kind, "out", text=wf.add("nodetool.input.StringInput", "text"), **values)
    return wf


if __name__ == "__main__":
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(ports,), daemon=True).start()
    profile = nt.Profile(model="m", endpoint=f"http://127.0.0.1:{ports.get()}", input_price=1, output_price=5)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NODETOOL_JUPYTER_HOME"] = folder
        labelling = workflow("nodetool.agents.Classifier", model=profile, categories=["billing", "bug"])
        for size in (5000, 50_000):
            tickets = pd.DataFrame({"text": [f"Ticket {number} of {size}: it crashes. " * 8 for number in range(size)]})
            measure("A function", workflow(length), tickets)
            measure("A Classifier", labelling, tickets, concurrency=32, max_cost=100)
            measure("The same, from the cache", labelling, tickets, concurrency=32)
