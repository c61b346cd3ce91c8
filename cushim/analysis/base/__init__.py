"""What every analysis builds on: sums by group, intervals, and the sorts of calls and copies."""
