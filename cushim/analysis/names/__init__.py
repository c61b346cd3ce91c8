"""Kernels' names: demangling, shortening and matching them, and the kind of work they tell of."""
