"""Workers that run as jobs of a batch system."""
