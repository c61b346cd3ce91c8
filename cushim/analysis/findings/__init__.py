"""Why a job is slow.

`spans` chooses the stretches of time to examine, `split` says what each instant of them went to,
`words` makes findings of the large shares, and `job` compares and joins those of all ranks.
"""
