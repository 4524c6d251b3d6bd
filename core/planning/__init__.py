"""What to buy next: how many runs an experiment needs, and which attempt to keep."""
