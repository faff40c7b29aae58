"""`movielens-assets evaluate`"""

import json
import textwrap

import click

from movielens_assets.cli import on_request, options
from movielens_assets.policies.options import ALGORITHMS, HOLDOUT, require_movie_actions


@click.command("evaluate")
@click.option("--json", "as_json", is_flag=True, help="Print only the scores, by policy.")
@on_request.protocol
@click.option(
    "--trained-on", metavar="YYYY-MM", callback=options.month, help="Score an earlier snapshot's policies."
)
@click.option("--baselines-only", is_flag=True, help="Score popularity and Markov, and no policy.")
@options.store
@options.as_of
@options.version
def command(
    as_json: bool,
    protocol: str,
    trained_on: str | None,
    baselines_only: bool,
    store: str | None,
    as_of: str | None,
    version: str | None,
) -> None:
    """Score the trained policies, popularity and Markov on the ratings after a snapshot."""
    episodes = on_request.open_episodes(store, as_of, version, build=True)
    require_movie_actions(episodes)
    config = {"protocol": protocol, "trained_on": trained_on, "baselines_only": baselines_only}
    result = on_request.materialize(episodes, ["holdout_episodes", "evaluation"], {"evaluation": config})[
        "evaluation"
    ]
    if as_json:
        click.echo(json.dumps(result.scores, indent=1))
        return
    click.echo(textwrap.fill(result.description(), 100, break_on_hyphens=False) + "\n")
    on_request.print_table(result.rows())
    if result.scores.keys().isdisjoint(ALGORITHMS) and not baselines_only:
        chosen = "" if protocol == HOLDOUT else f" --protocol {protocol}"
        click.echo(f"\nTo add a policy: movielens-assets train{chosen}{on_request.same_episodes(episodes)}")
