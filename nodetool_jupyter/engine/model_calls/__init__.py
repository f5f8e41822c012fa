"""The model calls of a run: replay, billing and the spending cap."""
