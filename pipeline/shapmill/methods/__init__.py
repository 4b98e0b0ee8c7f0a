"""The mathematics: what to simulate next, and what a table of results implies."""
