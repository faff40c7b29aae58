"""Puts problems and their hints into the command's words. Each hint becomes a command that can be run."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import click

from movielens_assets.cli.terminal import printable
from movielens_assets.common.errors import MovieLensError
from movielens_assets.common.hints import AcceptLoss, AcceptMovedSource, BuildSnapshot, Hint, SetRecipeKeys
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.raw_tables import store_recipe
from movielens_assets.sources import source_location, source_name
from movielens_assets.sources.locations import how_to_hand_in, is_handed_in
from movielens_assets.store import Store
from movielens_assets.store.choice import DEFAULT_PARENT, existing_store

SUBCOMMAND_CONTEXT = "movielens_assets.subcommand"  # a key of click's `Context.meta`

_Parameters = Mapping[str, Any]
# The flags of `build` and `backfill` that advice repeats, by their parameters' names.
_REPEATED_FLAGS = {"as_of": "--as-of", "first": "--from", "last": "--to", "period": "--period"}
_REPEATED_SWITCHES = {"source_moved": "--source-moved", "source_shrank": "--source-shrank"}


def in_command_words(problem: str, hints: Sequence[Hint]) -> str:
    """Say what is wrong, and then give a whole command for each way forward."""
    context = click.get_current_context().meta.get(SUBCOMMAND_CONTEXT)
    lines = [printable(line) for line in problem.split("\n")]
    source = _handed_in_source(context) if hints else None
    if source:  # no command can build from it
        return "\n".join([*lines, *map(printable, [*map(str, hints), how_to_hand_in(source)])])
    for hint in hints:
        try:
            command = _command_for(hint, context.info_name, context.params) if context else None
        except MovieLensError:  # the store can't say what its source or recipe is
            command = None
        if command is None:
            lines.append(printable(str(hint)))
        else:
            lines += [
                printable(f"{hint.advice}:"),
                printable(f"  {shlex.join(['movielens-assets', *command])}"),
            ]
    return "\n".join(lines)


def _handed_in_source(context: click.Context | None) -> str | None:
    """Return the source of the subcommand's store, if that is a table in memory or an upstream asset."""
    if context and context.info_name not in ("build", "backfill"):
        with suppress(MovieLensError):
            source = existing_store(context.params["store"]).info().source
            return source if is_handed_in(source) else None
    return None


def _command_for(hint: Hint, subcommand: str, parameters: _Parameters) -> list[str] | None:
    if subcommand not in ("build", "backfill"):
        store = existing_store(parameters["store"])
        subcommand = "build"
        parameters = {
            "source": store.info().source,
            "store": parameters["store"] or store.url,
            "as_of": parameters.get("as_of"),
        }
    place = [parameters["source"], *_flag("--store", parameters["store"])]
    if isinstance(hint, BuildSnapshot):
        return ["build", *place, "--as-of", hint.period]

    command = [subcommand, *place]
    for name, flag in _REPEATED_FLAGS.items():
        command += _flag(flag, parameters.get(name))
    command += [flag for name, flag in _REPEATED_SWITCHES.items() if parameters.get(name)]
    match hint:
        case SetRecipeKeys(keys=keys):
            return command + _recipe_flags(parameters, keys)
        case AcceptLoss():
            return [*command, *_recipe_flags(parameters, ()), "--source-shrank"]
        case AcceptMovedSource():
            return [*command, *_recipe_flags(parameters, ()), "--source-moved"]
    return None


def _recipe_flags(parameters: _Parameters, new_keys: Sequence[str]) -> list[str]:
    """Repeat the recipe that was used, with these keys changed.

    `--set` starts from the defaults. So after a build that kept the store's recipe, its keys are spelled out.
    """
    file, keys = parameters.get("recipe_file"), parameters.get("assignments", ())
    if new_keys and not file and not keys:
        default_store = DEFAULT_PARENT / source_name(source_location(parameters["source"]))
        keys = (store_recipe(Store(parameters["store"] or default_store)) or Recipe()).assignments()

    replaced = {_name_of(key) for key in new_keys}
    flags = _flag("--recipe", file)
    for key in [*(key for key in keys if _name_of(key) not in replaced), *new_keys]:
        flags += ["--set", key]
    return flags


def _name_of(assignment: str) -> str:
    return assignment.partition("=")[0].strip()


def _flag(flag: str, value: object) -> list[str]:
    return [flag, str(value)] if value else []
