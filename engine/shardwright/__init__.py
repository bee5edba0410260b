"""Shardwright's engine. Every module is internal: scripts use the commands and their JSON."""

__version__ = "0.1.0"
