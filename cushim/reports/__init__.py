"""From figures to output: text, JSON and CSV, the page, exports and comparisons."""
