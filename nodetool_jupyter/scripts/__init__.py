"""Script documents: JavaScript with declared ports and saved tests."""
