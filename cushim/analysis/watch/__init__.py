"""What the seconds of a watched process show."""
