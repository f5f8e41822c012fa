"""The agent that edits a graph: its conversation, its tasks and its tools."""
