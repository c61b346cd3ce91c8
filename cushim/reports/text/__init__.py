"""Plain text for a terminal: the full report, and the summary that `wrap` prints."""
