"""Models for deployment, checked before they are handed over."""
