"""Order and cycles. Nothing here recurses, so a chain of any length is fine."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping

from .document import Edge, Graph, Socket
from .ports import feeds_back

Successors = Mapping[str, Iterable[str]]


def leads_on(graph: Graph, edge: Edge) -> bool:
    return edge.carries_data and not feeds_back(graph, edge.target)


def successors_of(graph: Graph) -> dict[str, list[str]]:
    following: dict[str, list[str]] = {node.id: [] for node in graph.ordered_nodes()}
    for edge in graph.ordered_edges():
        if leads_on(graph, edge) and edge.source.node in following and edge.target.node in following:
            following[edge.source.node].append(edge.target.node)
    return following


def in_flow_order(following: Successors) -> list[str]:
    """Every node after its sources. Nodes on or below a cycle are left out."""
    waiting = dict.fromkeys(following, 0)
    for targets in following.values():
        for target in targets:
            waiting[target] += 1
    order = [node for node, count in waiting.items() if not count]
    for node in order:
        for target in following[node]:
            waiting[target] -= 1
            if not waiting[target]:
                order.append(target)
    return order


def find_cycles(following: Successors) -> list[list[str]]:
    """Cycles that share no node, each in flow order. Empty only if the graph has none."""
    stuck = following.keys() - set(in_flow_order(following))
    # Every stuck node has a stuck source, so walking upstream must come round.
    upstream = {target: node for node in following if node in stuck for target in following[node]}
    cycles: list[list[str]] = []
    seen: set[str] = set()
    for node in following:
        trail = []
        while node in stuck and node not in seen:
            seen.add(node)
            trail.append(node)
            node = upstream[node]
        if node in trail:
            cycles.append(trail[trail.index(node) :][::-1])
    return cycles


def cycle_closed_by(graph: Graph, source: Socket, target: Socket) -> list[str] | None:
    return None if feeds_back(graph, target) else path_between(graph, target.node, source.node)


def reached_from[T](starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    """The starts, and everything that steps from neighbour to neighbour lead to."""
    found = set(starts)
    queue = list(found)
    for node in queue:
        for other in neighbours(node):
            if other not in found:
                found.add(other)
                queue.append(other)
    return found


def path_between(graph: Graph, start: str, goal: str) -> list[str] | None:
    """The nodes along the shortest way downstream from `start` to `goal`, if there is one."""
    if start != goal and not graph.has_edges_into(goal):
        return None
    came_from: dict[str, str | None] = {start: None}
    queue = deque([start])
    while queue and goal not in came_from:
        node = queue.popleft()
        for edge in graph.edges_from(node):
            if edge.target.node not in came_from and leads_on(graph, edge):
                came_from[edge.target.node] = node
                queue.append(edge.target.node)
    if goal not in came_from:
        return None
    path = [goal]
    while (previous := came_from[path[-1]]) is not None:
        path.append(previous)
    return path[::-1]
