"""The graph as it runs: without its bypassed nodes."""

from ..core.types import ANY, fits
from .document import Edge, Graph, Node
from .ports import inputs_of, source_port


def without_bypassed(graph: Graph) -> Graph:
    """Each edge out of a bypassed node starts instead at its first source of a fitting type, or goes."""
    bypassed = [node for node in graph.nodes.values() if node.bypassed]
    if not bypassed:
        return graph
    graph = graph.copy()
    for node in bypassed:
        incoming = [edge for edge in graph.edges_into(node.id) if edge.source.node != node.id]
        for edge in graph.edges_from(node.id):
            graph.drop(edge)
            target = graph.nodes.get(edge.target.node)
            feed = target and next((feed for feed in incoming if _can_feed(graph, feed, edge, target)), None)
            if feed:
                ends = {"source": feed.source.node, "sourceHandle": feed.source.handle}
                graph.put(Edge(edge.record | ends, edge.rank))
        for edge in graph.edges_into(node.id):
            graph.drop(edge)
        graph.drop(node)
    return graph


def _can_feed(graph: Graph, feed: Edge, edge: Edge, target: Node) -> bool:
    output, port = source_port(graph, feed), inputs_of(graph, target).get(str(edge.target.handle))
    return feed.carries_data and output is not None and fits(output.type, port.type if port else ANY)
