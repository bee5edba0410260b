"""Files and JSON: reading and saving jobs, and results for scripts."""
