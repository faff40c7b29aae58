"""The base class of an operation's options, such as those of training or evaluation."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from movielens_assets.common.errors import OptionError


class Options(BaseModel):
    """An operation's options, declared once for Python, the command and Dagster.

    A subclass gives each option a type, a default and a description. `cli/flags.py` makes the command's
    flags from those, and `class SomeConfig(dagster.Config, SomeOptions)` is the asset's run config. So use
    only types that Dagster's config takes: numbers, text, booleans, `Literal`, lists, and those or `None`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Make the options from what a user gave, and name the first wrong one in a plain sentence."""
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            name = first["loc"][0]
            if first["type"] == "extra_forbidden":
                known = ", ".join(cls.model_fields)
                raise OptionError(f"There is no option {name}. The options are {known}.") from None
            raise OptionError(f"{name} can't be {first['input']!r}. {first['msg']}.") from None
