"""Two runs compared.

`measure` and `sampled` reduce each to a few `figures`, of its windows and of its seconds. `sources`
chooses between those, `changes` judges them, and `compare` puts it all together.
"""
