"""Which tasks a study runs, and in what order."""
