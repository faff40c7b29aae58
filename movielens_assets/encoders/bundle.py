"""The encoders that a set of episodes, or a policy, was made with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from movielens_assets.encoders.columns import ColumnEncoder
from movielens_assets.encoders.context import ContextEncoder
from movielens_assets.encoders.features import Feature, TableName
from movielens_assets.encoders.movies import MovieEncoder
from movielens_assets.encoders.scaler import RatingScaler
from movielens_assets.encoders.users import UserEncoder
from movielens_assets.encoders.vocabulary import Change, compare
from movielens_assets.store import Store


@dataclass(frozen=True)
class Encoders:
    """Holds the encoders of one snapshot, as `episodes.encoders` gives them.

    Attributes:
        user_encoder: Turns users' labels, such as gender, into codes.
        movie_encoder: Turns movie ids into actions, and genres into vectors.
        rating_scaler: Turns ratings into rewards.
        context_encoder: Turns the labels of the context, such as the device, into codes.

    Example:
        >>> encoders = Encoders(UserEncoder({}), MovieEncoder([50, 7], []), RatingScaler(1, 5))
        >>> encoders.movie_encoder.decode([2]).tolist()
        [7]
    """

    user_encoder: UserEncoder
    movie_encoder: MovieEncoder
    rating_scaler: RatingScaler
    context_encoder: ContextEncoder = field(default_factory=lambda: ContextEncoder({}))

    @classmethod
    def open(cls, store: Store, versions: Mapping[str, str]) -> Self:
        """Load the encoders, given the version of each by its asset's name."""
        context_encoder = ContextEncoder({})
        if "context_encoder" in versions:
            context_encoder = ContextEncoder.open(store, "context_encoder", versions["context_encoder"])
        return cls(
            UserEncoder.open(store, "user_encoder", versions["user_encoder"]),
            MovieEncoder.open(store, "movie_encoder", versions["movie_encoder"]),
            RatingScaler.open(store, "rating_scaler", versions["rating_scaler"]),
            context_encoder,
        )

    @property
    def versions(self) -> dict[str, str]:
        """Return the version of each encoder by its asset's name. An empty context encoder is left out."""
        assets = ["user_encoder", "movie_encoder", "rating_scaler"]
        if self.context_encoder.features:
            assets.append("context_encoder")
        return {asset: getattr(self, asset).version for asset in assets}

    @property
    def features(self) -> list[Feature]:
        """List the features of the users, the movies and the events, in the order of a stored observation."""
        return self.user_encoder.features + self.movie_encoder.features + self.context_encoder.features

    def of_table(self, table: TableName) -> ColumnEncoder:
        """Return the encoder of a table's categories. Only `users` and `events` have any."""
        return {"users": self.user_encoder, "events": self.context_encoder}[table]

    def changes_in(self, later: "Encoders") -> list[Change]:
        """List how each vocabulary of later encoders differs from the one here."""
        user_changes = compare(self.user_encoder.vocabularies, later.user_encoder.vocabularies)
        movie_changes = compare(self.movie_encoder.vocabularies, later.movie_encoder.vocabularies)
        context_changes = compare(self.context_encoder.vocabularies, later.context_encoder.vocabularies)
        return user_changes + movie_changes + context_changes
