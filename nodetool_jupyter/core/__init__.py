"""Errors, value types, storage and the background loop. Imports nothing else from the package."""
