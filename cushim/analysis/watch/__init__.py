"""What the seconds of a watched process show.

`rows` adds up the rows of GPUs and kernels, `loops` finds the steps of the main loop, and `pauses`
the pauses among them. `span` chooses the seconds that count, without those of `mishaps`. `figures`
makes the report's object of those, with `series` for the course over time. `profile` says what a
step's time goes to in some seconds, so that `slower` and `diff` can compare two such stretches.
`mean` gives the time of a step for `diff`.
"""
