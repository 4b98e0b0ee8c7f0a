"""Running stored coalitions again, to see whether their results can be trusted."""
