"""Matplotlib views: a result in, a figure out."""
