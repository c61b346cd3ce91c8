"""What stopped a job.

`standstills` finds where each process stood still. `job` joins those of all ranks, and their
faults, into incidents.
"""
