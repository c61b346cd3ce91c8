"""A recording's steps, found with hindsight.

`sequence` puts the launches in order, `cycles` finds what repeats in them, `choice` says which
cycle is the step, `find` cuts the launches into steps, and `figures` times those.
"""
