"""Hardware counters by window, NVTX range and kernel, for `--measure counters`."""
