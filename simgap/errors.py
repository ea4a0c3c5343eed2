"""Errors that reach the user as a message, never as a traceback."""

from pathlib import Path


class SimgapError(Exception):
    """The work failed. The message names the cause and the way out."""

    exit_status = 1


class InputError(SimgapError):
    """A file, flag or setting is wrong."""

    exit_status = 2


class Unreachable(SimgapError):
    """Something on the network did not answer, and may if it is asked again."""


def bad_file(path: Path | str, place: str | None, cause: str) -> InputError:
    return InputError(f"{path}: {place}: {cause}" if place else f"{path}: {cause}")
