"""Defines the asset that says which policy is served, its check, and the schedule that retrains it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from movielens_assets.common.errors import MovieLensError, OptionError
from movielens_assets.defs.advice import in_ui_words
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import preview
from movielens_assets.defs.namespace import Graph, Namespace
from movielens_assets.defs.schedules import schedule_of
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.evaluation.wording import metric_title
from movielens_assets.policies.catalog import Policies
from movielens_assets.policies.choice import PolicyChooser
from movielens_assets.policies.promoting import PromotionOptions, apply_gate, last_trained, override_gate
from movielens_assets.policies.promotion import ASSET, Comparison, PinnedPolicy, Promotion
from movielens_assets.policies.retraining import plan_retraining
from movielens_assets.store import Store

CHECK = "candidate_was_promoted"


class PromotionConfig(dg.Config, PromotionOptions):
    """This is the run config of `promoted_policy`."""


def promotion_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    """Define `promoted_policy`."""
    check = dg.AssetCheckSpec(
        CHECK, asset=graph.key(ASSET), description="The last training ended, and its policy passed the gate."
    )

    # `policies` is no input, because the candidate is one policy of one of its partitions.
    @dg.asset(
        **graph.asset(ASSET, group="policies", deps=["policies"], per_snapshot=False), check_specs=[check]
    )
    def promoted_policy(
        context: dg.AssetExecutionContext, config: PromotionConfig
    ) -> Iterator[dg.MaterializeResult[Promotion]]:
        """The promoted policy is the one that is served. Only one that scores as well replaces it."""
        store = graph.store(context)
        with explained(context):
            candidate = _candidate(context, graph, config)
            if config.override and candidate:
                promotion = override_gate(store, candidate)
            else:
                promotion = apply_gate(store, candidate, retraining=config.retraining)
        context.log.info(promotion.summary)
        was_refused = promotion.manifest.decision.outcome in ("worse", "untested")
        yield dg.MaterializeResult(
            value=promotion,
            data_version=dg.DataVersion(promotion.version),
            metadata=_promotion_metadata(promotion),
            check_results=[dg.AssetCheckResult(**_check_result(promotion.summary if was_refused else None))],
        )

    return [promoted_policy]


def retrain(names: Namespace, store: Store, cron: str) -> dg.ScheduleDefinition:
    """Define the job `train_and_promote`, and the schedule that runs it with the promoted options."""

    @dg.failure_hook
    def report_failure(context: dg.HookContext) -> None:
        """Turn the check amber, since a run that fails never reaches the step that reports it."""
        error = context.op_exception
        cause = error.problem if isinstance(error, MovieLensError) else f"{type(error).__name__}: {error}"
        problem = f"The run {context.run_id} failed, so the promoted policy is as it was. {cause}"
        evaluation = dg.AssetCheckEvaluation(names.key(ASSET), CHECK, **_check_result(problem))
        context.instance.report_runless_asset_event(evaluation)

    job = dg.define_asset_job(
        names.name("train_and_promote"),
        [names.key(asset) for asset in ("holdout_episodes", "policies", ASSET)],
        description="Train a policy on one snapshot, and promote it if it passes the gate.",
        executor_def=dg.in_process_executor,
        hooks={report_failure},
    )

    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Train the promoted policy's options on the latest snapshot that has a holdout, and test them."""
        try:
            plan = plan_retraining(store)
        except MovieLensError as reason:
            return dg.SkipReason(in_ui_words(reason.problem, reason.hints, names))
        if _is_under_way(context, job.name):
            return dg.SkipReason("The last retraining hasn't ended.")
        ops = {
            names.op("policies"): {"config": plan.options.model_dump()},
            names.op(ASSET): {"config": {"retraining": True}},
        }
        return dg.RunRequest(run_config={"ops": ops}, partition_key=plan.period)

    return schedule_of(request, names.name("retrain"), job, cron, "MOVIELENS_RETRAIN_SCHEDULE")


def _is_under_way(context: dg.ScheduleEvaluationContext, job: str) -> bool:
    if context.instance_ref is None:
        return False
    latest = context.instance.get_runs(dg.RunsFilter(job_name=job), limit=1)
    return any(not run.is_finished for run in latest)


def _candidate(
    context: dg.AssetExecutionContext, names: Namespace, config: PromotionOptions
) -> PinnedPolicy | None:
    """Find the policy that the config names, or that this run trained, or else that was trained last."""
    store = names.store(context)
    if config.policy:
        return PolicyChooser(EpisodeReader(store, find_episodes(store)), config.trained_on).pin(config.policy)
    if config.trained_on:
        raise OptionError("trained_on says which policy of a name is meant, so give `policy` too.")
    events = context.instance.get_records_for_run(
        context.run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION
    )
    for made in (record.asset_materialization for record in events.records):
        if made and made.asset_key == names.key("policies") and "trained" in made.metadata:
            policies = Policies.open(store, "policies", str(made.metadata["version"].value))
            return PinnedPolicy.of(policies, str(made.metadata["trained"].value))
    return last_trained(store)


def _check_result(problem: str | None) -> dict[str, Any]:
    metadata = {"problem": problem} if problem else {}
    return {"passed": problem is None, "severity": dg.AssetCheckSeverity.WARN, "metadata": metadata}


def _promotion_metadata(promotion: Promotion) -> dict[str, Any]:
    metadata: dict[str, Any] = {"decision": promotion.summary}
    if promotion.promoted:
        metadata["policy"] = promotion.promoted.name
        metadata["trained_on"] = promotion.promoted.as_of
        metadata["policy_version"] = promotion.promoted.seeds[0]
    comparison = promotion.manifest.decision.comparison
    if comparison:
        metadata["comparison"] = preview(_comparison_rows(comparison))
    return metadata


def _comparison_rows(comparison: Comparison) -> list[dict[str, str]]:
    """Make a table with a column for each metric. A wider one would push the decision off the page."""
    labels = ["candidate", comparison.rival.removeprefix("the "), "difference", "paired 95% interval"]
    rows = [{"figure": label} for label in labels]
    for metric in comparison.metrics:
        interval = "too few users"
        if metric.interval:
            low, high = metric.interval
            interval = f"{low:+.4f} to {high:+.4f}"
        cells = [f"{metric.candidate:.4f}", f"{metric.rival:.4f}", f"{metric.difference:+.4f}", interval]
        for row, cell in zip(rows, cells, strict=True):
            row[metric_title(metric.metric)] = cell
    return rows
