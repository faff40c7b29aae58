"""Refuses a recipe whose keys are each valid, but can't be used together to read a source."""

from movielens_assets.common.errors import RecipeError
from movielens_assets.common.hints import set_keys
from movielens_assets.config.feature_columns import column_names, number_names
from movielens_assets.config.log_schema import AVAILABLE, UPDATED_AT, VALID_FROM
from movielens_assets.config.recipe import Recipe
from movielens_assets.sources.columns import header_key
from movielens_assets.sources.labels import label_key

# The other parts of an observation, and the other columns of the stored tables, have these names.
_RESERVED = ("genres", "constant", "recent_actions", "recent_rewards", VALID_FROM, UPDATED_AT)
_RESERVED_FOR_MOVIES = (*_RESERVED, "movie_id", "title", "action", "listed", AVAILABLE)


def check_reading_keys(recipe: Recipe) -> None:
    """Refuse features that can't have their names, and offer events that can't be meant."""
    _check_names("user_columns", column_names(recipe.user_columns), _RESERVED)
    _check_names("user_columns", number_names(recipe.user_columns), ("user_id",))
    _check_names("movie_columns", number_names(recipe.movie_columns), _RESERVED_FOR_MOVIES)
    _check_names("context_columns", column_names(recipe.context_columns), _RESERVED)
    if not recipe.offer_events:
        return
    if recipe.log_kind == "choices":
        raise RecipeError(
            "A log of choices has no offer_events.",
            set_keys("Make every row a step", "offer_events=fitted"),
            set_keys("Or credit feedback to offers", "log_kind=offers"),
        )
    events = {label_key(label) for label in recipe.events or recipe.offer_events}
    for label in recipe.offer_events:
        if label_key(label) not in events:
            raise RecipeError(f"offer_events names {label!r}, which is not among the recipe's events.")


def _check_names(key: str, names: list[str], reserved: tuple[str, ...]) -> None:
    keys = [header_key(name) for name in names]
    for name in names:
        if keys.count(header_key(name)) > 1:
            raise RecipeError(f"{key} names the column {name!r} more than once.")
        if header_key(name) in map(header_key, reserved) or name.startswith("genre:"):
            raise RecipeError(
                f"{key} can't name {name!r}, since that name has a meaning of its own. Rename it."
            )
