"""Other processes that share a command's work, on this machine or on a Dask cluster.

Both kinds are a `concurrent.futures.Executor`.
"""
