"""The parts of `packaging/check.py`. They need only the standard library."""
