"""Editing tasks that score a model as the agent. See docs/agent.md."""
