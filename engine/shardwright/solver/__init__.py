"""The abstract sharding problem and its solvers."""
