"""From a table and a study's options to its decomposition."""
