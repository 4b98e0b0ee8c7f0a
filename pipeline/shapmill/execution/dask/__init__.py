"""All that touches Dask."""
