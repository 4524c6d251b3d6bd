"""Cleans up after one runner, even if that is killed: ends its processes, runs teardowns, removes folders.

Each process inherits a variable whose name is unique to the runner and whose value numbers the child that it
descends from. Messages come on stdin, one JSON list a line, and its end means that the runner has gone.

- ["sweep", NUMBER] ends one child's descendants, even those that left its process group.
- ["add", GROUP] and ["drop", GROUP] list process groups, whose members may have cleared their environment.
- ["hold", KEY, JOB] and ["release", KEY] list what the runner has still to do. A job has `remove`, a folder,
  or else `command`, `folder` and `environment`.
"""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

_SECONDS_FOR_COMMANDS = 60


def remove_tree(folder: str | os.PathLike[str]) -> None:
    """Remove a folder, even where parts of it were made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not os.path.islink(folder):
        with suppress(OSError):
            os.chmod(folder, 0o700)
            for parent, names, _ in os.walk(folder):
                for path in (os.path.join(parent, name) for name in names):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _sweep(variable: str, numbers: Collection[str] | None) -> bool:
    """Kill the descendants of these children, or of all. Return whether there were any."""
    import psutil

    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            number = process.environ().get(variable)
            if number is not None and (numbers is None or number in numbers):
                found = True
                # Children lead groups of their own, so the whole group descends from one.
                os.killpg(os.getpgid(process.pid), signal.SIGKILL)
    return found


def _sweep_all(variable: str) -> None:
    for _ in range(50):
        if not _sweep(variable, None):
            break
        time.sleep(0.01)


def _run_commands(variable: str, jobs: list[dict[str, Any]]) -> None:
    started = []
    for job in jobs:
        environment = os.environ | job["environment"] | {variable: "reaper"}
        with suppress(OSError):
            started.append(
                subprocess.Popen(job["command"], cwd=job["folder"], env=environment, start_new_session=True)
            )
    give_up = time.monotonic() + _SECONDS_FOR_COMMANDS
    for process in started:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, give_up - time.monotonic()))
    _sweep_all(variable)


def _remove_unless_locked(folder: str) -> None:
    """A resumed run may already have taken over a workspace's path."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_tree(folder)
        finally:
            os.close(descriptor)


def main(variable: str) -> None:
    groups: set[int] = set()
    jobs: dict[str, dict[str, Any]] = {}
    unread = b""
    while data := os.read(0, 65536):
        *lines, unread = (unread + data).split(b"\n")
        to_sweep = set()  # one pass over the machine's processes serves them all
        for action, key, *job in map(json.loads, lines):
            if action == "sweep":
                to_sweep.add(key)
            elif action == "hold":
                jobs[key] = job[0]
            elif action == "release":
                jobs.pop(key, None)
            else:
                (groups.add if action == "add" else groups.discard)(key)
        if to_sweep:
            _sweep(variable, to_sweep)
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    _sweep_all(variable)
    if commands := [job for job in jobs.values() if "command" in job]:
        _run_commands(variable, commands)
    for job in jobs.values():
        if "remove" in job:
            _remove_unless_locked(job["remove"])


if __name__ == "__main__":
    main(sys.argv[1])
