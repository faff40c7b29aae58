"""The assets beyond `episodes`, which are made only when asked for."""

from movielens_assets.assets import exports, training

ASSETS = [*exports.ASSETS, *training.ASSETS]
