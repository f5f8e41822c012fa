"""Embeddings, and the search for the nearest of them."""

import threading
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from ..core.errors import NodetoolError
from ..core.values import Json, frame_records, is_dataframe
from ..graph.nodetypes import NodeContext
from ..providers.capabilities import EMBEDDING
from ..providers.profiles import profiles
from .asking import ASKS
from .signatures import Extra, Family, Setting, typed

TYPES = Family("Data")


@TYPES("notebook.vectors.Embed", habits=ASKS, category="Models")
async def _embed(text: Any, model: Setting[Annotated[Any, typed("embedding_model")]] = None) -> list[Any]:
    """A vector for a text, or a list of them for a list of texts."""
    from ..providers.client import embed

    if isinstance(text, dict) or is_dataframe(text):
        raise NodetoolError("It takes a text or a list of texts, such as one column.")
    is_list = hasattr(text, "__iter__") and not isinstance(text, str)
    vectors = await embed(profiles.resolve(model, EMBEDDING), list(text) if is_list else [text])
    return list(vectors) if is_list else vectors[0]


class _Nearest(TypedDict):
    output: list[Json]
    items: Extra[list[Any]]


class _Index:
    """The unit vectors of one `vectors` value. A stream or a batch sends the same value again and again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._source = self._matrix = None

    def get_matrix(self, vectors: Any) -> Any:
        with self._lock:
            if self._source is not vectors:
                self._source, self._matrix = vectors, _normalize_rows(vectors, "vectors")
            return self._matrix


def _normalize_rows(vectors: Any, name: str) -> Any:
    import numpy

    if is_dataframe(vectors) and vectors.shape[1] == 1 and vectors.dtypes.iloc[0] == "object":
        vectors = vectors.iloc[:, 0]  # One column of vectors, as opposed to one column for each dimension.
    try:
        is_matrix = getattr(vectors, "ndim", 0) == 2
        matrix = numpy.array(vectors if is_matrix else list(vectors), dtype=float, ndmin=2)
    except TypeError, ValueError:
        raise NodetoolError(f"{name} must be numbers, in vectors of one length.") from None
    if matrix.ndim != 2 or not numpy.isfinite(matrix).all():
        raise NodetoolError(f"{name} has a missing number, or is nested too deeply.")
    lengths = numpy.sqrt(numpy.einsum("ij,ij->i", matrix, matrix))[:, None]
    matrix /= numpy.where(lengths, lengths, 1)
    return matrix


def _select_items(items: Any, indexes: list[int]) -> list[Any]:
    if is_dataframe(items):
        return list(frame_records(items.iloc[indexes]))
    return list(items.iloc[indexes]) if hasattr(items, "iloc") else [items[index] for index in indexes]


@TYPES("notebook.vectors.Nearest")
def _nearest(context: NodeContext, /, query: Any, vectors: Any, items: Any = None, k: Setting[int] = 5) -> _Nearest:
    """The k vectors most like the query, by cosine: each with its `index`, `score` and entry of `items`."""
    if isinstance(vectors, Mapping):
        raise NodetoolError(
            "vectors must be a list, an array or a table, not a dict. Pass its values, and its keys as items."
        )
    if items is None:
        items = range(len(vectors))
    elif not hasattr(items, "ndim") and not isinstance(items, Sequence):
        items = list(items)
    if len(items) != len(vectors):
        raise NodetoolError(f"There are {len(vectors):,} vectors and {len(items):,} items.")
    if not len(items):
        return {"output": [], "items": []}
    indexes = context.surroundings.job.scratch if context.surroundings else {}
    matrix = indexes.setdefault(("vectors", context.node.id), _Index()).get_matrix(vectors)
    (unit_query,) = _normalize_rows([query], "query")
    if len(unit_query) != matrix.shape[1]:
        raise NodetoolError(
            f"The query has {len(unit_query)} numbers and the vectors {matrix.shape[1]}. Is it one model?"
        )
    scores = matrix @ unit_query
    best = (-scores).argsort(kind="stable")[: max(k, 0)].tolist()
    best_items = _select_items(items, best)
    matches = [
        {"index": index, "score": float(scores[index]), "item": item}
        for index, item in zip(best, best_items, strict=True)
    ]
    return {"output": matches, "items": best_items}
