"""Tables and data files."""
