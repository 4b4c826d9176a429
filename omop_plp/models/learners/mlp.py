"""A neural network with one hidden layer."""

from collections.abc import Hashable
from typing import ClassVar, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from omop_plp._utils.cores import Cores
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import logit
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.grid import GridLearner, Share
from omop_plp.models.predictors import Network, Predictor
from omop_plp.models.preprocess.sample import Sample, Summary
from omop_plp.models.solvers.adam import NetworkFit
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.study.choices import Choice

# On many rows, a small network has converged after few epochs.
_MOST_ROWS_SEEN, _FEWEST_EPOCHS = 1_000_000, 5


class NeuralNetwork(GridLearner):
    known_as: ClassVar[str] = "neural_network"
    wording: ClassVar[str] = "neural networks"
    scores: ClassVar[Scores] = "rough"

    epochs: Choice[PositiveInt] = (2, 5, 10, 20)
    units: Choice[PositiveInt] = (32,)
    alpha: Choice[NonNegativeFloat] = (0.1,)
    learning_rate: Choice[Share] = (0.003,)

    def lighter_for(self, rows: int) -> Self:
        most = max(_MOST_ROWS_SEEN / rows, _FEWEST_EPOCHS, min(self.epochs))
        return self.model_copy(update={"epochs": tuple(one for one in self.epochs if one <= most)})

    def shared_fit(self, candidate: Candidate) -> Hashable:
        return candidate["units"], candidate["alpha"], candidate["learning_rate"]

    def fit(self, prepared: Sample, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        summary, settings = Summary.of(prepared, cells := prepared.cells()), candidates[0]
        centres, scaled = summary.centres / summary.scales * cells.is_dense, cells.scaled(summary.scales)
        matrix = SparseRows.from_dense(scaled.to_dense() - centres) if cells.is_dense else scaled
        rng, batch = np.random.RandomState(seed), int(np.clip(cells.height // 16, 1, 256))
        network = NetworkFit(cells.width, settings["units"], settings["alpha"], settings["learning_rate"], rng)
        network.second[-1] = logit(prepared.event_rate)
        after, wanted = {}, [one["epochs"] for one in candidates]
        for epoch in range(1, max(wanted) + 1):
            network.epoch(matrix, prepared.labels, prepared.weights, rng.permutation(cells.height), batch)
            if epoch in wanted:
                first, biases, second = network.first[:-1], network.first[-1], network.second
                parts = first / summary.scales[:, None], biases - centres @ first, second[:-1].copy()
                after[epoch] = Network(*parts, float(second[-1]))
        return [after[epochs] for epochs in wanted]
