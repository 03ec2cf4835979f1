"""The HTML report, and the picture of a search."""
