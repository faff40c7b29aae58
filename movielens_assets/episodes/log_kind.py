"""Settles whether a log's steps are what users chose, or what a system offered them."""

from contextlib import suppress

from movielens_assets.common.errors import DamagedFileError, RecipeError
from movielens_assets.common.hints import set_keys
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.records import ASSET, EpisodesManifest, LogKind
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.store import BuildLog, Store


def fit_log_kind(ratings: RawRatings, recipe: Recipe) -> LogKind:
    """Return the kind that the recipe names, or else the kind that the log shows signs of.

    The whole log counts, so that all snapshots of a store are of one kind.
    """
    if recipe.log_kind != "fitted":
        return recipe.log_kind
    if ratings.has_propensities or recipe.offer_labels():
        return "offers"
    values = {rating for rating, rows in ratings.manifest.rating_counts if rows}
    if recipe.events is None and values == {0, 1}:
        return "offers"
    return "choices"


def keeping_kind(recipe: Recipe, kind: LogKind, ratings: RawRatings) -> Recipe:
    """Return a recipe under which these ratings are a log of the kind that stored episodes have.

    The episodes' own recipe may fit another kind today: they may be of a format that knew only choices, or
    the ratings may have lost some users.
    """
    return recipe if fit_log_kind(ratings, recipe) == kind else recipe.updated({"log_kind": kind})


def refuse_other_kind(store: Store, kind: LogKind, recipe: Recipe) -> None:
    """Refuse a fitted kind that differs from the one that the store's last episodes were fitted to.

    Training and metrics follow from the kind, so it must never change unless someone asks for that.
    """
    if recipe.log_kind != "fitted":
        return
    record = next((each for each in BuildLog(store).newest_first() if each.episodes), None)
    if record is None:
        return
    earlier_recipe = Recipe(**record.store_recipe)
    if earlier_recipe.log_kind != "fitted" or earlier_recipe.offer_events != recipe.offer_events:
        return
    with suppress(DamagedFileError):  # this build is how the damage is mended
        manifest = store.manifest(ASSET, str(record.episodes), EpisodesManifest)
        earlier = manifest.log_kind
        # Formats 1 and 2, which recorded no `end_time`, fitted no kind that could now be contradicted.
        if earlier != kind and manifest.end_time is not None:
            raise RecipeError(
                f"The store's episodes are of a log of {earlier}, but this build finds a log of {kind}.",
                set_keys("Go on as before", f"log_kind={earlier}"),
                set_keys("Or accept the change", f"log_kind={kind}"),
            )
