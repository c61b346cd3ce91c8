"""What each window held, what became of each launch, and the warnings about what is missing.

All of it adds up over slabs, so reports and exports of any size share it.
"""
