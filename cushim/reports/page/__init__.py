"""The report as one HTML file. Python reduces recordings to a bounded size, and scripts draw."""
