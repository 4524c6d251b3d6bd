"""One arm kind, one check kind and one reader for Flipwatch."""

import re
from collections.abc import Iterator
from pathlib import Path

import flipwatch


class Echo(flipwatch.ArmPlugin):
    """Repeats the case's input."""

    times: int = 1

    async def respond(self, trial: flipwatch.TrialInfo) -> str:
        return " ".join([trial.variables["input"]] * self.times)


class MaxWords(flipwatch.CheckPlugin):
    """Passes an output of at most `limit` words."""

    limit: int

    async def passes(self, reply: flipwatch.Reply, trial: flipwatch.TrialInfo) -> tuple[bool, str]:
        words = len(reply.output.split())
        return words <= self.limit, f"it has {words} words"


class TapReader(flipwatch.Reader):
    """Reads the plain lines of the Test Anything Protocol. Skipped and to-do tests are left out."""

    suffixes = (".tap",)

    def read(self, path: Path) -> Iterator[flipwatch.ImportedTrial]:
        for line in path.read_text("utf-8").splitlines():
            if match := re.fullmatch(r"(not )?ok \d+ - ([^#]+)", line):
                yield flipwatch.ImportedTrial(match[2], verdict="fail" if match[1] else "pass")
