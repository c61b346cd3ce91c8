"""The recording format, and reading it into NumPy arrays.

`find.find` groups files into recordings and `read.read` turns one into a `tables.Recording`.
Nothing is imported here, because `wrap` uses `header` and must not wait for NumPy.
"""
