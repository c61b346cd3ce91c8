"""Other processes that share a command's work, on this machine or on a Dask cluster.

Both kinds are a `concurrent.futures.Executor`. Nothing here may import NumPy, which reads its
settings once, and so must come after a new worker's set-up.
"""
