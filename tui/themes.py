"""Colour themes from files, and the remembered choice among them."""

import tomllib
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import TypeVar

import msgspec
from platformdirs import user_config_path
from textual.color import Color, ColorParseError
from textual.theme import Theme

from flipwatch.core.errors import InputError, suggest

DEFAULT_THEME = "dark"
_SHIPPED = files("flipwatch") / "themes"
_Shape = TypeVar("_Shape")


class _ThemeFile(msgspec.Struct, forbid_unknown_fields=True):
    """A theme's TOML file."""

    dark: bool = True
    colours: dict[str, str] = {}


class _Settings(msgspec.Struct, forbid_unknown_fields=True):
    """The user's settings.toml."""

    theme: str = DEFAULT_THEME


def stylesheet() -> str:
    return (_SHIPPED / "flipwatch.tcss").read_text("utf-8")


def load_themes() -> tuple[dict[str, Theme], str, list[InputError]]:
    """Every usable theme, the chosen one's name, and what was wrong with the files passed over."""
    shipped = sorted((file for file in _SHIPPED.iterdir() if file.name.endswith(".toml")), key=str)
    themes, problems = {}, []
    for file in [*shipped, *sorted(_settings_path().with_name("themes").glob("*.toml"))]:
        try:
            theme = _read_theme(file)
            themes[theme.name] = theme
        except InputError as problem:
            problems.append(problem)
    try:
        return themes, _chosen(themes), problems
    except InputError as problem:
        return themes, DEFAULT_THEME, [*problems, problem]


def remember_theme(name: str) -> None:
    path = _settings_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"theme = {msgspec.json.encode(name).decode()}\n", "utf-8")
    except OSError as error:
        raise InputError(path, f"the theme cannot be remembered: {error.strerror}") from error


def _settings_path() -> Path:
    return user_config_path("flipwatch") / "settings.toml"


def _chosen(themes: dict[str, Theme]) -> str:
    path = _settings_path()
    name = _read(path, _Settings).theme if path.is_file() else DEFAULT_THEME
    if name not in themes:
        raise InputError(path, f"there is no theme {name!r}; {suggest(name, themes)}", "theme")
    return name


def _read(file: Traversable, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(tomllib.loads(file.read_text("utf-8-sig")), shape)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise InputError(file, str(error)) from error


def _read_theme(file: Traversable) -> Theme:
    written = _read(file, _ThemeFile)
    colours = _read(_SHIPPED / ("dark.toml" if written.dark else "light.toml"), _ThemeFile).colours
    for name, value in written.colours.items():
        if name not in colours:
            raise InputError(file, f"unknown colour; {suggest(name, colours)}", f"colours.{name}")
        try:
            colours[name] = Color.parse(value).hex6
        except ColorParseError as error:
            cause = f"{value!r} is not a colour; write one such as '#7aa2f7'"
            raise InputError(file, cause, f"colours.{name}") from error
    return _theme(file.name.removesuffix(".toml"), written.dark, colours)


def _theme(name: str, dark: bool, colours: dict[str, str]) -> Theme:
    chrome = {
        "band": Color.parse(colours["background"]).blend(Color.parse(colours["primary"]), 0.3).hex6,
        "text-muted": colours["muted"],
        "border": colours["primary"],
        "border-blurred": colours["pending"],
        "block-cursor-background": colours["primary"],
        "block-cursor-foreground": colours["background"],
        "footer-background": colours["surface"],
        "footer-key-foreground": colours["primary"],
        "scrollbar": colours["pending"],
        "scrollbar-background": colours["surface"],
        "scrollbar-corner-color": colours["surface"],
    }
    return Theme(
        name,
        dark=dark,
        primary=colours["primary"],
        secondary=colours["unclear"],
        accent=colours["accent"],
        success=colours["pass"],
        warning=colours["fault"],
        error=colours["fail"],
        foreground=colours["foreground"],
        background=colours["background"],
        surface=colours["surface"],
        panel=colours["panel"],
        variables=colours | chrome,
    )
