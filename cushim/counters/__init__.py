"""The hardware-counter sampler, a C program, and how the command line talks to it."""
