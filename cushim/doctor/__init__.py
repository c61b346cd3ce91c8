"""`cushim doctor`: whether measuring can work on this machine, and what to mend if not."""
