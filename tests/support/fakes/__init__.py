"""Compiled stand-ins for the driver, the runtime and CUPTI. fake.h says what they can do."""
