"""Hints: the ways forward that an error or a warning offers.

One remedy is spelled differently in each interface. A recipe key is a keyword in Python, a `--set` flag in
the command, and run config in the Dagster UI. So the code that finds a problem says only *what* to do, as
one of these classes. `cli/advice.py` and `defs/advice.py` say *how*, and `str(hint)` says it for Python.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hint:
    """A way forward.

    Attributes:
        advice: A sentence without its end, such as "Add them to the file, or keep these ratings". Each
            interface completes it with the way to do that.
    """

    advice: str


@dataclass(frozen=True)
class SetRecipeKeys(Hint):
    """The user can build with other recipe keys.

    Attributes:
        keys: Texts of the form KEY=VALUE. A value in capitals, such as NAME, is for the user to fill in.
    """

    keys: tuple[str, ...]

    def __str__(self) -> str:
        noun = "key" if len(self.keys) == 1 else "keys"
        return f"{self.advice} with the recipe {noun} {' and '.join(self.keys)}."


def set_keys(advice: str, *keys: str) -> SetRecipeKeys:
    """Make the hint to build with these KEY=VALUE texts."""
    return SetRecipeKeys(advice, keys)


@dataclass(frozen=True)
class BuildSnapshot(Hint):
    """The user can build one snapshot with the store's own source and recipe."""

    period: str

    def __str__(self) -> str:
        return f"{self.advice} with as_of={self.period!r}."


@dataclass(frozen=True)
class AcceptLoss(Hint):
    """The user can accept a source that has lost many of its ratings."""

    def __str__(self) -> str:
        return f"{self.advice} with source_shrank=True."


@dataclass(frozen=True)
class AcceptMovedSource(Hint):
    """The user can declare that a source is the store's own, in a new place."""

    def __str__(self) -> str:
        return f"{self.advice} with source_moved=True."
