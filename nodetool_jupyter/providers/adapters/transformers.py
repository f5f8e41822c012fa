"""Embeddings from a sentence-transformers model, in the kernel."""

import asyncio
import json
from pathlib import Path
from typing import Any

from ...core.errors import ProviderError
from ...core.extras import require
from ..local import hub
from ..local.bench import Bench
from ..messages import Usage
from .adapter import Adapter


class TransformersAdapter(Adapter):
    async def list_models(self) -> list[str]:
        return [*await asyncio.to_thread(hub.cached, self.profile), *self.profile.kind.usual_models]

    async def embed(self, texts: list[str]) -> tuple[list[list[float]], Usage]:
        bench = Bench(self.connection)
        return await bench.run(lambda: self._embed(bench, texts))

    def _embed(self, bench: Bench, texts: list[str]) -> tuple[list[list[float]], Usage]:
        library = require("sentence_transformers", "local")

        def load(folder: Path) -> Any:
            # The library trusts a folder, and would import whichever class it names.
            steps = [step for file in folder.glob("modules.json") for step in json.loads(file.read_bytes())]
            if not steps:  # It would guess at a pooling, and fill missing weights at random.
                raise ValueError("it is not a sentence-transformers model.")
            if not all(step["type"].startswith("sentence_transformers.") for step in steps):
                raise ValueError("it needs code of its own, which is never run.")
            return library.SentenceTransformer(str(folder), device=self.profile.device, local_files_only=True)

        model = bench.model(load, "embeddings")
        counts = [len(ids) for ids in model.tokenizer(texts, truncation=False, verbose=False)["input_ids"]]
        # The library would drop the rest without a word.
        if (most := max(counts)) > model.max_seq_length:
            start = texts[counts.index(most)][:40]
            limit = f"{self.profile.model} reads {model.max_seq_length:,}"
            raise ProviderError(f"The text {start!r}… has {most:,} tokens, and {limit}. Split it first.", "context")
        return model.encode(texts, show_progress_bar=False).tolist(), Usage(sum(counts))


ADAPTER = TransformersAdapter
