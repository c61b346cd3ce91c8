"""What stopped a job.

`standstills` finds where a process stood still in its windows. `recorded` reads what watching saw,
and `killed` adds an end that nobody announced. `job` joins those of all ranks into incidents, in
the words of `unwatched` where watching gave none.
"""
