"""The `shapmill` command."""
