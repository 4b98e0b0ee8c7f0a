"""The Zarr store of raw results."""
