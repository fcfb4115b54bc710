"""Export a tree as an interactive HTML page."""
