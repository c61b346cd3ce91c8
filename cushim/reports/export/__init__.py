"""Recordings in other tools' formats. Each writer takes one process and one block at a time."""
