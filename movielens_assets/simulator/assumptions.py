"""What a log of ratings can't tell, and the simulator therefore assumes."""

from dataclasses import asdict, dataclass
from numbers import Integral

from movielens_assets.common.errors import PolicyError

_LONGEST = 10_000


@dataclass(frozen=True)
class Assumptions:
    acceptance: float = 0.25  # the chance of taking a movie that appeals as much as the user's own picks do
    patience: int = 6  # the user leaves at this many refusals in a row
    max_steps: int = 100  # a visit is truncated after this many offers

    def __post_init__(self) -> None:
        if not 0 < self.acceptance < 1:
            raise PolicyError(f"acceptance must be above 0 and below 1, not {self.acceptance}.")
        for name in ("patience", "max_steps"):
            if not isinstance(value := getattr(self, name), Integral) or not 1 <= int(value) <= _LONGEST:
                raise PolicyError(f"{name} must be a whole number from 1 to {_LONGEST:,}, not {value}.")

    def __str__(self) -> str:
        return ", ".join(f"{name}={value:g}" for name, value in asdict(self).items())
