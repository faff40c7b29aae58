"""The three fits that a set of episodes, or a policy, was made with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from movielens_assets.common.errors import EncoderMismatchError
from movielens_assets.encoders.movies import MovieEncoder
from movielens_assets.encoders.scaler import RatingScaler
from movielens_assets.encoders.users import UserEncoder
from movielens_assets.encoders.vocabulary import Change, compare
from movielens_assets.store import Store

ENCODER_ASSETS = ("user_encoder", "movie_encoder", "rating_scaler")


@dataclass(frozen=True)
class Encoders:
    user_encoder: UserEncoder
    movie_encoder: MovieEncoder
    rating_scaler: RatingScaler

    @classmethod
    def open(cls, store: Store, versions: Mapping[str, str]) -> Self:
        return cls(
            UserEncoder.open(store, "user_encoder", versions["user_encoder"]),
            MovieEncoder.open(store, "movie_encoder", versions["movie_encoder"]),
            RatingScaler.open(store, "rating_scaler", versions["rating_scaler"]),
        )

    @property
    def versions(self) -> dict[str, str]:
        return {asset: getattr(self, asset).version for asset in ENCODER_ASSETS}

    def changes_in(self, later: "Encoders") -> list[Change]:
        return compare(self.user_encoder.vocabularies, later.user_encoder.vocabularies) + compare(
            self.movie_encoder.vocabularies, later.movie_encoder.vocabularies
        )

    def check_extended_by(self, later: "Encoders") -> None:
        """Refuse encoders in which one of these codes means something else. Appended codes are fine."""
        for change in self.changes_in(later):
            if change.conflict:
                raise EncoderMismatchError(
                    f"The encoders disagree: {change.conflict}. To keep a version's codes, build with "
                    "--set extend_encoders=VERSION."
                )
