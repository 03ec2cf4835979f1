"""Proves a machine by really running on it."""
