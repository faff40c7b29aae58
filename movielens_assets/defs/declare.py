"""From a plain function to a Dagster asset in a namespace."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import dagster as dg

from movielens_assets.defs.check_results import standing_evaluations
from movielens_assets.defs.failures import StepError, explained, in_ui_terms
from movielens_assets.defs.metadata import with_prefix
from movielens_assets.defs.namespace import Namespace, is_selected
from movielens_assets.defs.resources import RayResource, SourceResource
from movielens_assets.defs.skipping import SkippedError, skip
from movielens_assets.store import CODE_VERSIONS, Store

Value = TypeVar("Value")
Declared = Callable[[Namespace], dg.AssetsDefinition]

_AnyResource = dg.ResourceParam[Any]
_RESOURCES = {Store: "store", SourceResource: "source", RayResource: "ray"}


@dataclass(frozen=True)
class Made(Generic[Value]):
    """What an asset returns: a value that has a `version`, and what the UI shows of it."""

    value: Value
    metadata: Mapping[str, Any]


def asset(
    group: str,
    *,
    per_snapshot: bool = True,
    io_manager: str = "io_manager",
    deps: Sequence[str] = (),
    **options: Any,
) -> Callable[[Callable[..., Made[Any]]], Declared]:
    """Like `dagster.asset`, but the asset is made later, once for each namespace.

    A parameter annotated as `Store`, `SourceResource` or `RayResource` gets the namespace's resource. Any
    other but `context` and `config` names an upstream asset. The docstring is the description.
    """

    def declare(function: Callable[..., Made[Any]]) -> Declared:
        def in_namespace(names: Namespace) -> dg.AssetsDefinition:
            declared: dg.AssetsDefinition = dg.asset(
                name=function.__name__,
                key_prefix=list(names.prefix) or None,
                description=names.note + inspect.cleandoc(function.__doc__ or ""),
                ins={name: dg.AssetIn(names.key(name)) for name in _upstream(function)},
                deps=[names.key(name) for name in deps],
                group_name=group,
                partitions_def=names.snapshots if per_snapshot else None,
                code_version=CODE_VERSIONS[function.__name__],
                io_manager_key=names.resource(io_manager),
                **options,
            )(_step(function, names))
            return declared

        return in_namespace

    return declare


def _upstream(function: Callable[..., Any]) -> list[str]:
    kinds = inspect.get_annotations(function)
    return [
        name
        for name in kinds
        if name not in ("context", "config", "return") and kinds[name] not in _RESOURCES
    ]


def _step(function: Callable[..., Made[Any]], names: Namespace) -> Callable[..., Iterator[Any]]:
    """Dagster finds resources by their parameters' names, so these become the namespace's keys."""
    kinds = {name: kind for name, kind in inspect.get_annotations(function).items() if name != "return"}
    keys = {
        name: names.resource(_RESOURCES[kind]) if kind in _RESOURCES else name for name, kind in kinds.items()
    }

    def step(context: dg.AssetExecutionContext, **given: Any) -> Iterator[Any]:
        given["context"], store = context, given[names.resource("store")]
        try:
            with explained(context):
                made = function(**{name: given[key] for name, key in keys.items()})
        except SkippedError as reason:
            skip(context, store, in_ui_terms(str(reason), names.prefix))
            return
        except StepError:
            if is_selected(context, "episodes"):
                yield from standing_evaluations(context, names, store)
            raise
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Parameter `data_version`", dg.BetaWarning)
            metadata = with_prefix(made.metadata, names.prefix)
            output = dg.Output(made.value, data_version=dg.DataVersion(made.value.version), metadata=metadata)
        yield output

    step.__annotations__ = {"context": dg.AssetExecutionContext, names.resource("store"): _AnyResource} | {
        keys[name]: _AnyResource if kind in _RESOURCES else kind for name, kind in kinds.items()
    }
    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
        for name, kind in step.__annotations__.items()
    ]
    step.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return step
