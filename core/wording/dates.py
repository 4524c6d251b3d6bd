"""Times as the JSON reports give them."""

import time


def iso_time(seconds: float | None) -> str | None:
    """Unix time as in "2027-01-02T03:00:00Z"."""
    return None if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
