"""Runs a sharding on simulated devices, and compares it with the unsharded result."""

from shardwright.planning.verify.comparison import TOLERANCE, Verification, verify

__all__ = ["TOLERANCE", "Verification", "verify"]
