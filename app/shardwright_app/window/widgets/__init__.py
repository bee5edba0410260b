"""The parts of the window. Each shows the session, and reports what the user did."""
