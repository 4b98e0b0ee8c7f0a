"""Reference games whose Shapley values have closed forms at any size."""
