"""The command line, the figures and the window."""
