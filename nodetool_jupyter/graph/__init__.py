"""The workflow document, the edits on it, its validation, layout and files."""
