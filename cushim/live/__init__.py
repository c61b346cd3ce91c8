"""Follow watched processes while they run, for `cushim top` and `cushim serve`.

`follower.Follower` finds the recordings, and gives each a `reader.Reader`, which keeps a
`process.Process` up to date. `hangs` says who waits for whom. `screen` and `metrics` show those.
"""
