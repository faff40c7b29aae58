"""The three encoders that a set of episodes, or a policy, was made with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from movielens_assets.encoders.movies import MovieEncoder
from movielens_assets.encoders.scaler import RatingScaler
from movielens_assets.encoders.users import UserEncoder
from movielens_assets.encoders.vocabulary import Change, compare
from movielens_assets.store import Store

ENCODER_ASSETS = ("user_encoder", "movie_encoder", "rating_scaler")


@dataclass(frozen=True)
class Encoders:
    """Holds the encoders of one snapshot, as `episodes.encoders` gives them.

    Attributes:
        user_encoder: Turns users' labels, such as gender, into codes.
        movie_encoder: Turns movie ids into actions, and genres into vectors.
        rating_scaler: Turns ratings into rewards.

    Example:
        >>> encoders = Encoders(UserEncoder({}), MovieEncoder([50, 7], []), RatingScaler(1, 5))
        >>> encoders.movie_encoder.decode([2]).tolist()
        [7]
    """

    user_encoder: UserEncoder
    movie_encoder: MovieEncoder
    rating_scaler: RatingScaler

    @classmethod
    def open(cls, store: Store, versions: Mapping[str, str]) -> Self:
        """Load the encoders, given the version of each by its asset's name."""
        return cls(
            UserEncoder.open(store, "user_encoder", versions["user_encoder"]),
            MovieEncoder.open(store, "movie_encoder", versions["movie_encoder"]),
            RatingScaler.open(store, "rating_scaler", versions["rating_scaler"]),
        )

    @property
    def versions(self) -> dict[str, str]:
        """Return the version of each encoder by its asset's name."""
        return {asset: getattr(self, asset).version for asset in ENCODER_ASSETS}

    def changes_in(self, later: "Encoders") -> list[Change]:
        """List how each vocabulary of later encoders differs from the one here."""
        user_changes = compare(self.user_encoder.vocabularies, later.user_encoder.vocabularies)
        movie_changes = compare(self.movie_encoder.vocabularies, later.movie_encoder.vocabularies)
        return user_changes + movie_changes
