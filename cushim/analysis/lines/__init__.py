"""GPU time and blocking waits by Python line, function and stack, for `--measure python`."""
