"""Wrappers that build a run's options into the steps of its plan."""
