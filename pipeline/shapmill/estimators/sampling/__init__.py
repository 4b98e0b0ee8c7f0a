"""Methods that sample at random, and whose error bars rest on that sampling alone."""
