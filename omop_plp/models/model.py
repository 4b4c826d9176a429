"""A fitted model, with all that is needed to use it on another database."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.data.dataset import Dataset
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import expit
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.predictors import Linear, MappedScore, Predictor, Published
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.standardising import Standardising
from omop_plp.models.summaries import Development, Profile
from omop_plp.study.mapping import RiskMapping
from omop_plp.study.model_key import ModelKey
from omop_plp.study.study import Design, Study

if TYPE_CHECKING:
    import pandas as pd

    from omop_plp.models.learners.user_estimator import Estimator


@dataclass(frozen=True)
class Columns:
    """An item for each of a predictor's columns. It is given (value - median) / scale."""

    ids: np.ndarray
    names: list[str]
    is_indicator: np.ndarray  # the column says only whether the covariate has a value
    medians: np.ndarray  # so that a missing value counts as this
    scales: np.ndarray
    # In the development data, rounded. NaN where they are not known.
    means: np.ndarray
    spreads: np.ndarray


@dataclass(frozen=True, repr=False)
class Model:
    """A fitted model, with the definitions that are needed to use it on another database. Open one with `load_model`.

    Attributes
    ----------
    key : ModelKey
        The names that identify it in the results, such as `developed_on`, `outcome` and `learner`.
    study : Study
        The study of this one model, which `extract` and `run` take.
    covariate_ids : ndarray
        The id of each covariate that it reads.
    covariate_names : list of str
        The name of each of them.
    weights : ndarray
        The importance of each of them, as a share of the total.
    coefficients : DataFrame
        For a linear, Cox or points model, the terms whose sum gives its risks, on the covariates' own scale and with
        any correction included. Each row's `coefficient` is multiplied according to its `term`: by 1 for `intercept`,
        x for `value`, max(x - at, 0)^3 for `cube`, and whether x >= at for `at_least`, x < at for `below`, or there
        is an x for `has_value`. An absent x is `value_if_missing`. `attrs["link"]` is `logistic`, or
        `cumulative_hazard` for a risk of 1 - exp(-exp(sum)). A published model's terms are in its own file.
    estimator : scikit-learn estimator
        For a learner of your own, the fitted copy of it. Only `Results.model` gives such a model.
    development : Development
        The settings that tuning chose, and rounded counts of the training data.
    gives_risks : bool
        False for a points score that has no mapping to risks.

    Examples
    --------
    >>> model = plp.load_model("results")
    >>> model
    Model('north, nausea, lasso, none', covariates=...)
    >>> data = plp.extract(model.study, "south.duckdb")
    >>> model.predict(data).shape
    (2000,)
    """

    predictor: Predictor
    columns: Columns
    correction: Correction
    key: ModelKey
    design: Design
    development: Development
    # Otherwise it gives points, which rank people but are no log-odds.
    gives_risks: bool = True
    standardising: Standardising | None = None
    profile: Profile | None = None
    # Of a pooled, combined or updated model: for each earlier site, a model with no effects that identifies its rows.
    parts: tuple["Model", ...] = ()

    def __repr__(self) -> str:
        return f"Model({str(self.key)!r}, covariates={len(self.covariate_ids)})"

    @property
    def study(self) -> Study:
        """The study of this one model, as `extract` and `run` take it."""
        return self.design.as_study()

    @property
    def covariate_ids(self) -> np.ndarray:
        return self.columns.ids

    @property
    def covariate_names(self) -> list[str]:
        return self.columns.names

    @property
    def weights(self) -> np.ndarray:
        """Each column's share of what moves the risk."""
        spreads = self.columns.spreads / self.columns.scales
        return self.predictor.weights(np.ones(len(spreads)) if np.isnan(spreads).any() else spreads)

    @property
    def coefficients(self) -> "pd.DataFrame":
        import pandas as pd

        from omop_plp.models.coefficients import coefficient_rows

        link, rows = coefficient_rows(self)
        table = pd.DataFrame(rows).astype({"at": float})
        table.attrs["link"] = link
        return table

    @property
    def estimator(self) -> Any:
        return self._own_predictor.estimator

    def estimator_input(self, data: Dataset) -> Any:
        """Return a dataset's rows as your own fitted `estimator` takes them: filtered, imputed and scaled.

        Parameters
        ----------
        data : Dataset
            Data that have the model's covariates, with the same windows.

        Returns
        -------
        ndarray or scipy.sparse.csr_matrix
            A row for each row of `data.rows`, and a column for each of `covariate_names`.
        """
        return self._own_predictor.matrix(self.cells_in(data, np.arange(len(data.entries))))

    @property
    def _own_predictor(self) -> "Estimator":
        from omop_plp.models.learners.user_estimator import Estimator

        if not isinstance(self.predictor, Estimator):
            raise InputError(f"The learner '{self.key.learner}' is not an estimator of your own. Use model.predict.")
        return self.predictor

    def predict(self, data: Dataset, corrected: bool = True) -> np.ndarray:
        """Return a risk for every row of a dataset. To score only those to whom the model applies, use `plp.predict`.

        Parameters
        ----------
        data : Dataset
            Data that have the model's covariates, with the same windows.
        corrected : bool, default True
            Whether to apply the model's correction for sampling.

        Returns
        -------
        ndarray
            The risk for each row of `data.rows`.
        """
        if not self.gives_risks:
            raise InputError(
                "This model holds a points score, which is not a risk. Take the points from linear_predictor, or state "
                "how they map to log-odds: load_model(path, mapping=(intercept, slope))."
            )
        return expit(self.linear_predictor(data, corrected))

    def linear_predictor(self, data: Dataset, corrected: bool = True) -> np.ndarray:
        """Return the log-odds, or the points of a points score, for every row of a dataset.

        Parameters
        ----------
        data : Dataset
            Data that have the model's covariates, with the same windows.
        corrected : bool, default True
            Whether to apply the model's correction for sampling.

        Returns
        -------
        ndarray
            The value for each row of `data.rows`.
        """
        log_odds = self.uncorrected_log_odds(data, np.arange(len(data.entries)))
        return self.correction.apply(log_odds) if corrected else log_odds

    def at_site(self, name: str) -> "Model":
        """Return a pooled model with the intercept of one of its sites, in place of the one for a new site.

        Parameters
        ----------
        name : str
            The name that the site's database had when the model was developed.

        Returns
        -------
        Model
            The model for that site. It ranks people as before.
        """
        if name not in (intercepts := self.development.site_intercepts):
            known = f"It has one for: {', '.join(intercepts)}. " if intercepts else ""
            raise InputError(
                f"The model has no intercept for the site '{name}'. {known}Fit one with: validate --update intercept."
            )
        development = self.development.model_copy(update={"site_intercepts": {}})
        return replace(self, correction=self.correction.then(Correction(intercepts[name])), development=development)

    def with_mapping(self, mapping: RiskMapping) -> "Model":
        """Return a points score as a model of risks. A logistic equation leaves it a linear model."""
        assert isinstance(self.predictor, Linear) and not self.gives_risks
        if mapping.is_logistic:
            assert mapping.intercept is not None and mapping.slope
            return replace(self, correction=Correction(mapping.intercept, mapping.slope), gives_risks=True)
        score = MappedScore(self.predictor.intercept, self.predictor.coefficients, mapping)
        return replace(self, predictor=score, gives_risks=True)

    def reason_not_to_score(self, data: Dataset, rows: np.ndarray) -> str | None:
        """Return why a term of a published model cannot be read from these data, or refuses some of these rows."""
        try:
            if isinstance(self.predictor, Published):
                self.uncorrected_log_odds(data, rows)
        except InputError as error:
            return str(error)
        return None

    def uncorrected_log_odds(self, data: Dataset, rows: np.ndarray) -> np.ndarray:
        return self.predictor.log_odds(self.cells_in(data, rows))

    def cells_in(self, data: Dataset, rows: np.ndarray) -> SparseRows:
        data = data.serving(self.design.problem)
        columns, design = self.columns_in(data), data.design
        if self.standardising:
            if not data.has_dates:
                raise InputError(
                    "The model standardises each period, and this table has no dates. Add its date column."
                )
            design = self.standardising.applied(design, data.entries.index_day, columns)
        return Inputs(columns, self.columns.medians).read(design.cells, rows).scaled(self.columns.scales)

    def columns_in(self, data: Dataset) -> np.ndarray:
        """Return the column of `data.design` for each of the model's, or -1 where nobody there has the covariate."""
        if reason := data.reason_to_refuse(self.design.problem) or " ".join(data.term_faults):
            raise InputError(reason)
        found = np.array([data.column_of.get(wanted, -1) for wanted in self.columns.ids.tolist()], np.int64)
        known = found >= 0
        if not data.absent_is_missing[found[known & self.columns.is_indicator]].all():
            raise InputError("The model does not fit its own covariates, so it is damaged. Get a fresh copy of it.")
        return np.where(known, np.searchsorted(data.design.covariate, found) + self.columns.is_indicator, -1)
