"""From a table of results to a decomposition."""
