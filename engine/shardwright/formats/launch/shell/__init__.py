"""Reads a shell script to learn the commands that it would start. It starts none of them."""

from shardwright.formats.launch.shell.interpreter import Command, Shell

__all__ = ["Command", "Shell"]
