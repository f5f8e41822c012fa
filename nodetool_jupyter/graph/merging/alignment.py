"""Matching the items of a newly parsed graph with those of an earlier version."""

import itertools
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence

from ...core.values import same
from .. import fileformat
from ..document import Edge, Graph, Item, next_rank

_ENVELOPE_KEY = "file", "envelope"
# Not the global generator, which the user may have seeded.
_random = random.Random()


def align_graph(graph: Graph, reference: Graph) -> Graph:
    """Return `graph`, with the item objects of `reference` wherever they are equal and in the same order."""
    nodes = _align_items({n.id: n for n in graph.ordered_nodes()}, {n.id: n for n in reference.nodes.values()})
    edges = _align_items(index_edges(graph.ordered_edges()), index_edges(reference.ordered_edges()))
    entries = {key: _reuse_item(entry, reference.entries.get(key), entry.rank) for key, entry in graph.entries.items()}
    # Saving adds keys for nodes, edges and entries to an envelope that lacked them, which is not a change.
    if same(graph.envelope, fileformat.extract_envelope(fileformat.to_document(reference))):
        entries[_ENVELOPE_KEY] = reference.entries[_ENVELOPE_KEY]
    return Graph([*nodes, *edges, *entries.values()])


def index_edges(edges: Sequence[Edge]) -> dict[Hashable, Edge]:
    """Key each edge by its endpoints and the count of earlier parallel edges. Ids may be missing or repeated."""
    counts: Counter[Hashable] = Counter()
    indexed: dict[Hashable, Edge] = {}
    for edge in edges:
        endpoints = edge.source, edge.target
        indexed[endpoints, counts[endpoints]] = edge
        counts[endpoints] += 1
    return indexed


def _align_items[Key, T: Item](items: dict[Key, T], reference: dict[Key, T]) -> list[Item]:
    ranks = _assign_ranks([reference[key].rank if key in reference else None for key in items])
    return [_reuse_item(item, reference.get(key), rank) for (key, item), rank in zip(items.items(), ranks, strict=True)]


def _reuse_item(item: Item, earlier: Item | None, rank: float) -> Item:
    is_unchanged = earlier and (earlier.rank == rank or item.table == "entries") and same(earlier.record, item.record)
    return earlier if earlier and is_unchanged else type(item)(item.record, rank)


def _assign_ranks(earlier_ranks: list[float | None]) -> list[float]:
    """Return increasing ranks that keep as many of `earlier_ranks` as possible."""
    ranks: list[float] = []
    for index, upper in _find_longest_increasing(earlier_ranks):
        gap_size, lower = index - len(ranks), ranks[-1] if ranks else upper - 1
        # The random offset avoids the ranks of items that only the local graph has.
        offset = _random.uniform(0.4, 0.6)
        ranks += [*(lower + (upper - lower) * (step + offset) / gap_size for step in range(gap_size)), upper]
    if any(left >= right for left, right in itertools.pairwise(ranks)):  # A gap is below float precision.
        ranks = []
    return ranks + [next_rank() for _ in earlier_ranks[len(ranks) :]]


def _find_longest_increasing(values: list[float | None]) -> list[tuple[int, float]]:
    """Return the indices and values of a longest increasing subsequence, ignoring None."""
    tails: list[tuple[int, float]] = []
    predecessors: dict[int, tuple[int, float] | None] = {}
    for index, value in enumerate(values):
        if value is not None:
            length = bisect_left(tails, value, key=lambda tail: tail[1])
            predecessors[index] = tails[length - 1] if length else None
            tails[length : length + 1] = [(index, value)]
    subsequence, element = [], tails[-1] if tails else None
    while element:
        subsequence.append(element)
        element = predecessors[element[0]]
    return subsequence[::-1]
