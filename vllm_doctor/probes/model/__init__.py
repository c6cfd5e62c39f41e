"""The launch's model."""
