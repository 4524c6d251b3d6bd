"""A pytest plugin that appends a line of JSON to a file as each phase of each test ends.

A copy of this file is loaded by the command's own pytest, where Flipwatch may not be installed. So it
imports nothing else, and must run on old versions of Python and pytest.
"""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from typing import Any

import pytest

_MOST_CHARS = 30_000
# A pytest that one of the tests starts is no part of the run.
_FILE = "" if os.environ.get("PYTEST_CURRENT_TEST") else os.environ.get("FLIPWATCH_PYTEST_EVENTS", "")
_open = os.open  # a test may replace these
_write = os.write
_close = os.close
_dumps = json.dumps


def pytest_configure(config: Any) -> None:
    # Importing comes first in a new process, but not when a test calls `pytest.main`.
    if _FILE and not os.environ.get("PYTEST_CURRENT_TEST") and os.path.isdir(os.path.dirname(_FILE)):
        config.pluginmanager.register(_Reporter(config))


class _Reporter:
    """Reports from the process that runs the test, before any plugin for reruns relabels or hides a try."""

    def __init__(self, config: Any) -> None:
        self._is_worker = hasattr(config, "workerinput")  # of xdist
        self._prefix = getattr(config.option, "junitprefix", None) or ""

    def pytest_sessionstart(self) -> None:
        if not self._is_worker:
            _send(when="start")

    def pytest_sessionfinish(self) -> None:
        if not self._is_worker:
            _send(when="finish")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        made = yield
        if made.excinfo:
            return
        report = made.get_result()
        _send(
            when=report.when,
            process=os.getpid(),
            test=report.nodeid,
            prefix=self._prefix,
            outcome=report.outcome,
            xfail=hasattr(report, "wasxfail"),
            seconds=report.duration,
            raised=[kind.__name__ for kind in call.excinfo.type.__mro__] if call.excinfo else [],
            details="" if report.passed else report.longreprtext[-_MOST_CHARS:],
            output=report.capstdout[-_MOST_CHARS:] if report.when == "teardown" else "",
            log=report.capstderr[-_MOST_CHARS:] if report.when == "teardown" else "",
        )


def _send(**event: Any) -> None:
    """One write to a file opened for appending, so that the lines of xdist's workers never mix."""
    file = _open(_FILE, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        _write(file, (_dumps(event, ensure_ascii=False) + "\n").encode(errors="replace"))
    finally:
        _close(file)
