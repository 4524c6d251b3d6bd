"""Counts each live model call as it is made, and holds calls back at the spending cap."""


class Meter:
    """This one counts nothing and has no cap. The runner and cluster workers supply their own."""

    async def admit(self) -> bool:
        """Return whether another live call may start."""
        return True

    def charge(self, dollars: float, model: str) -> None:
        """Count one live call. `dollars` is NaN when its cost is unknown."""
