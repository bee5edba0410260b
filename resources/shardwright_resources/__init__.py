"""Devices, models, framework profiles and examples, as data."""
