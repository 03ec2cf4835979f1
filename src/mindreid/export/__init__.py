"""This package writes models for deployment, and checks each file."""
