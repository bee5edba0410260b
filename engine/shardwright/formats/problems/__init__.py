"""The solver's problems as files: reading, writing, and answers in exact integers."""
