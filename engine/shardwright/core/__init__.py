"""Errors, progress, units and arithmetic that every other package shares."""
