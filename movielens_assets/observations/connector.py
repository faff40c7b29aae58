"""Puts the preprocessor into RLlib's env-to-module pipeline. Importing this module needs RLlib."""

from typing import Any

from gymnasium import Space
from ray.rllib.connectors.env_to_module.observation_preprocessor import SingleAgentObservationPreprocessor

from movielens_assets.common.arrays import Array
from movielens_assets.observations.preprocessor import ObservationPreprocessor
from movielens_assets.observations.spaces import SpaceError, original, to_state


class PreprocessObservations(SingleAgentObservationPreprocessor):
    """Applies a saved preprocessor, or one built from the pipeline's space, as a ConnectorV2.

    Args:
        input_observation_space: The space of the observations. RLlib sets it.
        input_action_space: The space of the actions. RLlib sets it.
        state: The result of `ObservationPreprocessor.to_state()`. It is plain data, so RLlib's checkpoints
            can hold it.

    Example:
        ```python
        state = episodes.preprocessor.to_state()
        config.env_runners(env_to_module_connector=lambda *_: PreprocessObservations(state=state))
        ```
    """

    def __init__(
        self,
        input_observation_space: Space[Any] | None = None,
        input_action_space: Space[Any] | None = None,
        *,
        state: dict[str, Any] | None = None,
    ) -> None:
        self._saved = ObservationPreprocessor.from_state(state) if state else None
        self.preprocessor = self._saved
        super().__init__(input_observation_space, input_action_space)

    def recompute_output_observation_space(
        self, input_observation_space: Space[Any], input_action_space: Space[Any]
    ) -> Space[Any]:
        """Return the space of the results, and refuse an input space that isn't the saved one."""
        if self._saved and to_state(original(input_observation_space)) != to_state(self._saved.input_space):
            raise SpaceError(
                f"The preprocessor was saved for {self._saved.input_space}, not {input_observation_space}."
            )
        self.preprocessor = self._saved or ObservationPreprocessor(input_observation_space)
        return self.preprocessor.output_space

    def preprocess(self, observation: Any, episode: Any) -> Array:
        """Transform one observation."""
        if self.preprocessor is None:
            raise SpaceError("Give the connector an observation space or a saved state.")
        return self.preprocessor.transform(observation)
