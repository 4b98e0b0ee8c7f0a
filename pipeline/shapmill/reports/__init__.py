"""Tables, plots and pages made from a decomposition."""
