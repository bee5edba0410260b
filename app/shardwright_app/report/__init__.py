"""The report: one self-contained page about a job and its plan."""
