"""Timelines: their document, their store, and how one becomes a video."""
