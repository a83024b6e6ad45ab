"""The same queue over several hosts, through Dask."""
