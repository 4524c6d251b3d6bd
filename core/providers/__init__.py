"""Calls to model servers: routing, sending, throttling, reading and pricing them."""
