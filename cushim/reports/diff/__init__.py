"""Two runs compared: `measure` reduces each to a few figures, and `compare` judges the changes."""
