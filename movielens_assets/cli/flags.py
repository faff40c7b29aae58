"""Makes a subcommand's flags from the model of its options."""

from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from movielens_assets.config.options import Options

Callback = Callable[..., Any]


def flags_of(model: type[Options], **overrides: Mapping[str, Any]) -> Callable[[Callback], Callback]:
    """Return a decorator that adds a flag to a command for each of the model's fields.

    The field `learning_rate` becomes `--learning-rate`. Pass what the command receives to `given`.

    Args:
        model: The options of the operation that the command runs.
        **overrides: For a field whose flag is unusual, arguments of `click.option`, such as `metavar` or
            `callback`. The further key `names` lists the flag's spellings.
    """

    def add_flags(command: Callback) -> Callback:
        # Click lists the flag that is added last first.
        for name, field in reversed(model.model_fields.items()):
            arguments = _click_arguments(field) | dict(overrides.get(name, {}))
            spellings = arguments.pop("names", [f"--{name.replace('_', '-')}"])
            command = click.option(*spellings, name, **arguments)(command)
        return command

    return add_flags


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the flags that the user typed, so that the others take the model's defaults."""
    return {name: value for name, value in flags.items() if value not in (None, (), [])}


def _click_arguments(field: FieldInfo) -> dict[str, Any]:
    kind: Any = field.annotation
    if get_origin(kind) in (Union, UnionType):
        (kind,) = (member for member in get_args(kind) if member is not NoneType)

    arguments: dict[str, Any] = {"help": _help(field)}
    if get_origin(kind) is list:
        (kind,) = get_args(kind)
        arguments["multiple"] = True
    if kind is bool:
        return arguments | {"is_flag": True, "default": None}
    if get_origin(kind) is Literal:
        return arguments | {"type": click.Choice(get_args(kind))}
    return arguments | {"type": kind}


def _help(field: FieldInfo) -> str:
    description, default = field.description or "", field.default
    if default is None or default is False or default == []:
        return description
    shown = ",".join(map(str, default)) if isinstance(default, list) else default
    return f"{description} [default: {shown}]"
