"""Plans and runs a graph."""
