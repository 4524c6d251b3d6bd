"""Imports one of the user's functions and calls it, on JSON lines from the runner.

Given a control socket, it forks for each call. Otherwise it makes the calls itself, one at a time.
It may be started by the user's own interpreter, so it needs the standard library only, from Python 3.9 on.
"""

from __future__ import annotations

import dataclasses
import importlib
import importlib.util
import inspect
import json
import os
import resource
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import cache
from typing import IO, Any

_SECONDS_TO_FALL_IDLE = 0.15


def load_function(reference: str, folder: str) -> Any:
    """Import `module:name` or `path/to/file.py:name`, looking in `folder` first."""
    location, _, name = reference.rpartition(":")
    paths = [folder]
    if location.endswith(".py"):
        directory, file = os.path.split(os.path.join(folder, location))
        location = file.removesuffix(".py")
        paths.append(directory)
    sys.path[:0] = [path for path in reversed(paths) if path not in sys.path]
    found: Any = importlib.import_module(location)
    for attribute in name.split("."):
        found = getattr(found, attribute)
    if not callable(found):
        raise TypeError(f"{reference} is not a function")
    return found


@cache
def _own_module(name: str) -> Any:
    """Import a module of flipwatch.core by its path, as this interpreter may not have the package."""
    core = os.path.dirname(os.path.dirname(__file__))
    path = os.path.join(core, *name.split(".")) + ".py"
    spec = importlib.util.spec_from_file_location(f"flipwatch.core.{name}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _event_loop() -> Any:
    """One loop for the process's life, as the async clients that agents keep at module level need."""
    import asyncio

    return asyncio.new_event_loop()


def _to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return vars(value)
    if hasattr(value, "__struct_fields__"):
        return {name: getattr(value, name) for name in value.__struct_fields__}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    for method in ("model_dump", "tolist"):  # pydantic, numpy
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"the function returned a {type(value).__name__}, which has no JSON form")


def _encode_outcome(work: Callable[[], Any]) -> str:
    """Return what `work` returns or raises, as a JSON object."""
    try:
        return json.dumps({"value": work()}, default=_to_json, ensure_ascii=False)
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == __file__:  # the user's own frames are enough
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return json.dumps({"raised": type(error).__name__, "message": str(error)}, ensure_ascii=False)


def _reply(replies: IO[bytes], outcome: str, **facts: Any) -> None:
    replies.write(f"{outcome[:-1]}, {json.dumps(facts)[1:]}\n".encode(errors="replace"))
    replies.flush()


class _Function:
    """The user's function, and the files of the user's own modules that it has imported."""

    def __init__(self) -> None:
        self._modules = set(sys.modules)
        self._module_count = len(sys.modules)
        self._in_workspace = False

    def load(self, reference: str, folder: str) -> dict[str, bool]:
        """Import it. Return its parameters, each with whether it is required."""
        self._function = load_function(reference, folder)
        self._parameters = inspect.signature(self._function).parameters
        return {
            name: each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            for name, each in self._parameters.items()
        }

    def call(self, request: dict[str, Any]) -> Any:
        os.environ.pop("FLIPWATCH_WORKSPACE", None)  # that of a kept worker's last trial
        os.environ.update(request["environment"])
        workspace = request["environment"].get("FLIPWATCH_WORKSPACE")
        if workspace or self._in_workspace:  # otherwise it stays wherever its import went
            os.environ["PWD"] = workspace or os.environ["FLIPWATCH_SUITE_FOLDER"]
            os.chdir(os.environ["PWD"])
        self._in_workspace = bool(workspace)
        named = request["arguments"]
        if "trial" in named:
            named["trial"] = _own_module("model.reply").TrialInfo(**named["trial"])
        first = next(iter(self._parameters.values()))
        positional = [] if first.kind is first.KEYWORD_ONLY else [named.pop(first.name)]
        result = self._function(*positional, **named)
        return _event_loop().run_until_complete(result) if inspect.isawaitable(result) else result

    def new_files(self) -> list[str]:
        if len(sys.modules) == self._module_count:
            return []
        modules = dict(sys.modules)
        new = [module for name, module in modules.items() if name not in self._modules]
        self._modules, self._module_count = set(modules), len(modules)
        # Looking up an attribute would make a lazy module load.
        files = (inspect.getattr_static(module, "__file__", None) for module in new)
        is_library = _own_module("processes.forking").is_library
        return [file for file in files if isinstance(file, str) and not is_library(file)]


def _left_work_behind(earlier_threads: set[threading.Thread]) -> bool:
    """Whether a task or thread of this call is still going, and could act during the next trial."""
    give_up = time.monotonic() + _SECONDS_TO_FALL_IDLE
    while _has_busy_task() or any(map(_is_busy, set(threading.enumerate()) - earlier_threads)):
        if time.monotonic() > give_up:
            return True
        if _event_loop.cache_info().currsize:
            _event_loop().run_until_complete(sys.modules["asyncio"].sleep(0.002))
        else:
            time.sleep(0.002)
    return False


def _has_busy_task() -> bool:
    """A task that waits on a queue, as a library's logger does, is idle."""
    tasks = sys.modules["asyncio"].all_tasks(_event_loop()) if _event_loop.cache_info().currsize else ()
    for task in tasks:
        innermost = task.get_coro()
        while inspect.iscoroutine(awaited := getattr(innermost, "cr_await", None)):
            innermost = awaited
        if getattr(innermost, "__qualname__", "") != "Queue.get":
            return True
    return False


def _is_busy(thread: threading.Thread) -> bool:
    """A pool's thread that waits for work is idle, as is a daemon that waits or is a library's own."""
    frame = sys._current_frames().get(thread.ident or 0)
    if not frame or frame.f_code.co_name == "_worker":
        return False
    is_library = _own_module("processes.forking").is_library
    in_library = all(is_library(each.f_code.co_filename) for each, _ in traceback.walk_stack(frame))
    return isinstance(thread, threading.Timer) or not (
        thread.daemon and (frame.f_code.co_name == "wait" or in_library)
    )


def _serve_in_turn(function: _Function, requests: IO[bytes], replies: IO[bytes]) -> None:
    threads = set(threading.enumerate())
    for request in map(json.loads, requests):
        outcome = _encode_outcome(lambda: function.call(request))  # noqa: B023 - called at once
        busy = request["keep"] and _left_work_behind(threads)
        _reply(replies, outcome, imported=function.new_files(), busy=busy)


def _serve_in_fork(function: _Function, channel: int) -> None:
    forking = _own_module("processes.forking")
    request = json.loads(os.fdopen(channel, "rb", closefd=False).readline())
    if recorder := request["recorder"]:
        forking.call_from(recorder["address"], recorder["port"])
        # Programs that it starts call the fork's own endpoint.
        for name, value in os.environ.items():
            if recorder["inherited_url"] in value:
                os.environ[name] = value.replace(recorder["inherited_url"], recorder["url"])
    outcome = _encode_outcome(lambda: function.call(request))
    busy = forking.has_children() or resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
    _reply(os.fdopen(channel, "wb"), outcome, imported=function.new_files(), busy=busy)


def main(reference: str, folder: str, control: str = "", watch_paths: str = "") -> None:
    # Take the pipes away from the user's code: what it prints goes to the log.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _own_module("model.reply")
    forking = _own_module("processes.forking")
    function = _Function()
    if not control:
        _reply(
            replies, _encode_outcome(lambda: function.load(reference, folder)), imported=function.new_files()
        )
        _serve_in_turn(function, requests, replies)
        return
    descriptor = os.dup(int(control))  # a low number, as select needs, and one that programs do not inherit
    os.close(int(control))
    watch = forking.ImportWatch(reference.rpartition(":")[0], paths=bool(watch_paths))
    with watch.watching():
        outcome = _encode_outcome(lambda: function.load(reference, folder))
        forking.import_ahead()
    facts = {"reads_trial": watch.reads_trial, "uses_folder": watch.uses_folder, "obstacle": watch.obstacle()}
    _reply(replies, outcome, imported=function.new_files(), data_files=watch.data_files, **facts)
    channel = forking.serve_forks(socket.socket(fileno=descriptor))
    status = 0
    try:
        requests.close()
        replies.close()
        watch.reseed()
        _serve_in_fork(function, channel)
    except SystemExit as error:
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
        if isinstance(error.code, str):
            print(error.code, file=sys.stderr)
    except BaseException:
        status = 1
        traceback.print_exc()
    finally:
        os._exit(status)  # exit handlers belong to the process that registered them


if __name__ == "__main__":
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]  # this package's modules must not shadow the user's
    main(*sys.argv[1:])
