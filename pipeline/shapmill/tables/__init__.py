"""Coalition tables as CSV, TSV and xlsx files."""
