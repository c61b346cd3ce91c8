"""The wrapped program: its environment and its life, remote control, and diagnosis."""
