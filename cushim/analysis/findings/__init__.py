"""Why a job is slow.

`spans` chooses the stretches of time to examine, `split` says what each instant of them went to,
`words` turns the large shares into findings, and `job` compares and joins those of all ranks.
"""
