"""Loading, fingerprinting and calling the user's simulator."""
