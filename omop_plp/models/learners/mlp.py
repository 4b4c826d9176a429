"""scikit-learn's neural network."""

from collections.abc import Hashable
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from omop_plp._utils.cores import Cores
from omop_plp.evaluation.calibration import logit
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.grid import GridLearner, Share
from omop_plp.models.predictors import Network, Predictor
from omop_plp.models.preprocess.sample import Sample, Summary
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.study.choices import Choice


class NeuralNetwork(GridLearner):
    known_as: ClassVar[str] = "neural_network"
    wording: ClassVar[str] = "neural networks"
    scores: ClassVar[Scores] = "rough"
    libraries: ClassVar[tuple[str, ...]] = ("sklearn.neural_network",)

    epochs: Choice[PositiveInt] = (2, 5, 10, 20)
    units: Choice[PositiveInt] = (32,)
    alpha: Choice[NonNegativeFloat] = (0.1,)
    learning_rate: Choice[Share] = (0.003,)

    def shared_fit(self, candidate: Candidate) -> Hashable:
        return candidate["units"], candidate["alpha"], candidate["learning_rate"]

    def fit(self, prepared: Sample, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        from sklearn.neural_network import MLPClassifier

        summary, settings = Summary.of(prepared, cells := prepared.cells()), candidates[0]
        centres, scaled = summary.centres / summary.scales * cells.is_dense, cells.scaled(summary.scales)
        matrix = scaled.to_dense() - centres if cells.is_dense else scaled.to_scipy(np.float64)
        network = MLPClassifier(
            (settings["units"],),
            alpha=settings["alpha"],
            learning_rate_init=settings["learning_rate"],
            batch_size=int(np.clip(cells.height // 16, 1, 256)),
            random_state=np.random.RandomState(seed),  # a bare seed would shuffle every epoch alike
        )
        # A first step makes the weights, so that the output can start from the event rate.
        network.partial_fit(matrix[: network.batch_size], prepared.labels[: network.batch_size], classes=[False, True])
        network.intercepts_[1][:] = logit(prepared.event_rate)
        after = {}
        for epoch in range(1, max(one["epochs"] for one in candidates) + 1):
            network.partial_fit(matrix, prepared.labels, sample_weight=prepared.weights)
            (first, second), (biases, intercept) = network.coefs_, network.intercepts_
            parts = first / summary.scales[:, None], biases - centres @ first, second[:, 0].copy()
            after[epoch] = Network(*parts, float(intercept[0]))
        return [after[one["epochs"]] for one in candidates]
