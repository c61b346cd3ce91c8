"""NCCL's collectives: their times and bandwidths, and how long each rank waited in them.

`figures` sums up one process, and keeps its `timings.Timings`. `job` then matches those of all
ranks, by durations alone, and completes each process's rows.
"""
