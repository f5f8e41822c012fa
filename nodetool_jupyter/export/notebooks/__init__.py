"""Loads the node functions of a notebook, without running the rest of it."""
