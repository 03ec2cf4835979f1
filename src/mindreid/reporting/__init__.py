"""This package writes what people look at: pages, pictures and tables."""
