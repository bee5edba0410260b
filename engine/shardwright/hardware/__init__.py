"""Devices, links, and the time of a kernel or a collective."""
