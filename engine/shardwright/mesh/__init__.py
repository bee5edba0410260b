"""Meshes, layouts and the paths between layouts."""
