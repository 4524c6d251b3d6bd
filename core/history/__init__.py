"""One suite's experiments over time."""
