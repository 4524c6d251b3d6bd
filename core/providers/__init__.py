"""Calls to model servers: sending, retrying, throttling and reading replies."""
