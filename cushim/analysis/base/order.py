"""Medians and quantiles of a column that is not empty and has no NaN.

They equal NumPy's, which spend longer on their arguments than on a few thousand values.
"""

import numpy as np

from cushim.recording.tables import Column


def median(values: Column) -> float:
    middle = [(len(values) - 1) // 2, len(values) // 2]
    low, high = np.partition(values, middle)[middle].tolist()
    return float(low + high) / 2


def quantiles(values: Column, *shares: float) -> list[float]:
    last = len(values) - 1
    places = [last * share for share in shares]
    pairs = [(int(place), min(int(place) + 1, last)) for place in places]
    ordered = np.partition(values, [at for pair in pairs for at in pair])
    found = []
    for place, (below, above) in zip(places, pairs, strict=True):
        low, high, part = float(ordered[below]), float(ordered[above]), place - below
        # Going from the nearer value keeps the rounding from passing it.
        found.append(low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part))
    return found
