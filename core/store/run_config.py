"""What an experiment file keeps so that it can be resumed, replayed or rejudged."""

from os.path import relpath
from pathlib import Path
from typing import Any

from msgspec import Struct, field

CODE = "the code in "  # starts the name of a code file's digest in `RunConfig.identity`


class Scope(Struct, omit_defaults=True):
    """The part of a suite that an experiment runs. An empty list means all."""

    arms: list[str] = []
    cases: list[str] = []  # ids
    stored_arm: str = ""  # the name of a baseline copied from another experiment, which comes first


class RunConfig(Struct, omit_defaults=True):
    """The suite or command of an experiment, and the options that it was run with."""

    folder: str = ""  # where paths are relative to, and commands run
    suite_path: str = ""
    home: str = ""  # the folder that the experiment file was in
    suite: dict[str, Any] = {}  # the suite's tables, cases included, secrets removed
    aa: bool = False
    scope: Scope = field(default_factory=Scope)
    identity: dict[str, str] = {}  # a digest of each part that must not change
    command: list[str] = []  # in place of a suite
    junit: str | None = None
    concurrency: int | None = None  # as asked for on the command line
    timeout: float | None = None
    spending_cap: float | None = None
    scheduler: str | None = None
    code: list[str] = []  # what running it would execute or contact, for a person to read first

    def follow(self, home: Path) -> None:
        """A project that was moved or copied with its experiment file runs its own suite and code."""
        if self.command:  # nothing shows which folder would be the same project
            return
        if self.home and self.suite_path and str(home) != self.home:
            folder, suite = (home / relpath(path, self.home) for path in (self.folder, self.suite_path))
            if suite.is_file():
                self.folder, self.suite_path = str(folder.resolve()), str(suite.resolve())
        if self.folder and not Path(self.folder).is_dir():
            self.folder = str(home)
        self.home = str(home)
