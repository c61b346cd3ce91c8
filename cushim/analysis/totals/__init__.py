"""Counts and times by kernel, copy, call, NVTX range and thread."""
