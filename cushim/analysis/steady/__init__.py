"""The headline figures: the busy share, kernels and copies of the steady steps alone."""
