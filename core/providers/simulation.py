"""Loads the function behind a `simulated:module:function` address."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from flipwatch.core.errors import ConfigError
from flipwatch.core.model.results import SIMULATED

_modules: dict[Path, dict[str, ModuleType]] = {}  # those imported from each suite's folder


def load_simulation(key: str, url: str, folder: Path) -> None:
    """Raise a ConfigError for `key` if `url` is a simulated server that cannot be loaded."""
    if url.startswith(SIMULATED):
        try:
            simulated_server(url.removeprefix(SIMULATED).partition("/")[0], folder)
        except Exception as error:  # importing the user's module can raise anything
            raise ConfigError(key, f"the simulated server could not be loaded: {error}") from error


def simulated_server(reference: str, folder: Path) -> Callable[..., Any]:
    """Import `module:function` from a suite's folder, never from another suite's with the same names."""
    module, _, name = reference.rpartition(":")
    module = module.removesuffix(".py")
    for modules in _modules.values():
        for imported in modules:
            sys.modules.pop(imported, None)
    own = _modules.setdefault(folder, {})
    if _is_in(folder, module) and not Path(
        getattr(sys.modules.get(module), "__file__", None) or folder
    ).is_relative_to(folder):
        del sys.modules[module]  # the program has imported another of this name
    sys.path[:] = [str(folder), *(path for path in sys.path if Path(path) not in _modules)]
    importlib.invalidate_caches()
    earlier = set(sys.modules)
    sys.modules.update(own)
    try:
        function: Callable[..., Any] = resolve_name(f"{module}:{name}")
    finally:
        own |= {each: sys.modules[each] for each in set(sys.modules) - earlier if _is_in(folder, each)}
    if not callable(function):
        raise TypeError(f"{reference} is not a function")
    return function


def _is_in(folder: Path, module: str) -> bool:
    package = module.partition(".")[0]
    return (folder / f"{package}.py").exists() or (folder / package).is_dir()
