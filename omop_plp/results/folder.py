"""A results folder, and how its files are read."""

import csv
import io
import os
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.hashing import text_checksum
from omop_plp._utils.rounding import checked_minimum
from omop_plp._utils.spreadsheets import frame_to_csv
from omop_plp.evaluation.metrics import metrics_in
from omop_plp.results.about import read_about
from omop_plp.results.tables import EVALUATION, TABLES, read_table
from omop_plp.study import stored_formats
from omop_plp.study.model_key import ModelKey
from omop_plp.study.reading import read_stored_study
from omop_plp.study.stored_formats import FORMAT_VERSION
from omop_plp.study.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from omop_plp.models.model import Model
    from omop_plp.results.predictions import StoredPredictions

# The report that may be shared, and the exact one that stays at the site.
REPORT, LOCAL_REPORT = REPORTS = "report.html", "report-local.html"


class Results:
    """A folder that `run`, `validate` or `monitor` wrote. Its tables hold exact counts, so it stays at the site.

    Parameters
    ----------
    folder : path
        The folder to open.

    Attributes
    ----------
    metrics : DataFrame
        A row for each model, database, split and metric, as in `metrics.csv`.
    study : Study
        The study that was run, with every setting spelt out.
    model_files : list of Path
        The files of the models that were saved.
    failures : int
        The number of tasks that failed. The table `skipped` gives the reasons.
    alerts : DataFrame
        The periods in which `monitor` found drift.

    Examples
    --------
    >>> results = plp.Results("results")
    >>> results
    Results('results', command='run', models=1)
    >>> results.table("models")["learner"].tolist()
    ['lasso']
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._unsaved: Mapping[ModelKey, Model] = {}
        self.about = read_about(self.folder)

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r}, command={self.about.command!r}, models={len(self.records('models'))})"

    def _repr_html_(self) -> str:
        if self.about.command == "monitor":
            return self.table("periods")[
                ["period", "state", "rows", "mean_risk", *metrics_in("periods"), "alerts"]
            ].to_html()
        shown = self.metrics.query("split != 'cv' and metric in ('auroc', 'observed_expected', 'calibration_slope')")
        table = shown.pivot(index=list(EVALUATION), columns="metric", values="value")
        return table.to_html(float_format="{:.3f}".format, max_rows=60, na_rep="")

    @cached_property
    def study(self) -> Study:
        """The study that was run, with every setting spelt out."""
        file, content = self.folder / "resolved_study.yaml", self.read("resolved_study.yaml")
        try:
            # With ATLAS cohorts it runs to megabytes, which only the C parser reads quickly.
            return read_stored_study(yaml.load(content, yaml.CSafeLoader), self.about.version, str(file))
        except (TypeError, ValueError, LookupError, AttributeError, yaml.YAMLError):
            raise InputError(f"{file} is damaged. Make it again with the command that wrote it.") from None

    def minimum(self, given: int | None = None) -> int:
        """Return the minimum cell count: the one given, or else the largest that these results' sites set."""
        return checked_minimum(given, self.about.min_cell_count)

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        return self.table("metrics")

    @property
    def failures(self) -> int:
        """How many tasks failed; the table `skipped` says why."""
        return self.about.failures

    @property
    def alerts(self) -> "pd.DataFrame":
        """The periods in which `monitor` found drift."""
        return self.table("periods").query("alerts != ''")

    @property
    def model_files(self) -> list[Path]:
        """The models that were written here, without any other file in `models/`."""
        if self.about.command != "run":  # models.csv does not list the files of updated models
            return sorted((self.folder / "models").glob("*.zip"))
        return sorted(self.folder / row["file"] for row in self.records("models") if row["file"])

    def table(self, name: str) -> "pd.DataFrame":
        """Return one of the folder's CSV files, after checking that it has not been changed.

        Parameters
        ----------
        name : str
            The file's name without `.csv`, such as `models` or `attrition`.

        Returns
        -------
        DataFrame
            The table.
        """
        file = f"{self._known(name)}.csv"
        return read_table(name, TABLES[name], self.about.version, partial(self.read, file), str(self.folder / file))

    def predictions(self, **where: str) -> "pd.DataFrame":
        """Return each held-out prediction. They are patient data: they lie in the folder's `.store`, and never enter
        an export, a package or a report.

        Parameters
        ----------
        **where : str
            Any parts of a model's key, `evaluated_on` or `split`, as in `learner="lasso"`.

        Returns
        -------
        DataFrame
            The model's key, `evaluated_on`, `subject_id`, `cohort_start_date`, `split`, `observed` and `risk`. Where
            anyone is censored, metrics need the `weight` too. Repeated cross-validation adds `repeat`, and a survival
            study `time` and `status`.

        Examples
        --------
        >>> from sklearn.metrics import roc_auc_score
        >>> results = plp.Results("results")
        >>> test = results.predictions(learner="lasso", split="test")
        >>> auroc = roc_auc_score(test["observed"], test["risk"], sample_weight=test.get("weight"))
        >>> abs(auroc - results.metrics.query("split == 'test' and metric == 'auroc'")["value"].item()) < 1e-9
        True
        """
        return self._stored_predictions().predictions(where)

    def split(self, **where: str) -> "pd.DataFrame":
        """Return the side and the fold of each row of the populations that models were developed on.

        It is patient data.

        Parameters
        ----------
        **where : str
            Any of `database`, `target`, `outcome`, `population` and `covariate_set`.

        Returns
        -------
        DataFrame
            Those names, `subject_id`, `cohort_start_date`, `side` (`training`, `test` or `unused`), `fold` and
            `observed`. Further repeats of the cross-validation add `fold_2` and so on.

        Examples
        --------
        >>> sorted(set(plp.Results("results").split(outcome="nausea")["side"]))
        ['test', 'training']
        """
        return self._stored_predictions().split(where)

    def instability(self, **where: str) -> "pd.DataFrame":
        """Return how far each entry's risk moved between the refits that `evaluation.instability` asks for.

        It is patient data.

        Parameters
        ----------
        **where : str
            Any parts of a model's key, as in `learner="lasso"`.

        Returns
        -------
        DataFrame
            The model's key, `subject_id`, `cohort_start_date`, the model's `risk`, the `lower` and `upper` end of 95%
            of the refits' risks, their mean absolute difference from it (`mape`), and for each threshold the share of
            the refits that put the entry on the other side, as `reclassified_at_0.1`.

        Examples
        --------
        >>> study = {"target": "treated_depression", "outcomes": {"nausea": "nausea"}, "covariates": ["age", "gender"]}
        >>> study["evaluation"] = {"instability": 20}
        >>> results = plp.run(study, {"north": "north.duckdb"}, "refitted", report=False, quiet=True)
        >>> bool(results.instability()["mape"].max() < 0.1)
        True
        """
        return self._stored_predictions().instability(where, self.study.evaluation.thresholds)

    def model(self, **where: str) -> "Model":
        """Return one of the models. A model of your own estimator is only in the `Results` that `run` returned.

        Parameters
        ----------
        **where : str
            Enough parts of its key to pick it, as in `learner="lasso"`.

        Returns
        -------
        Model
            The model.

        Examples
        --------
        >>> list(plp.Results("results").model(learner="lasso").coefficients.columns)
        ['term', 'covariate_id', 'name', 'at', 'coefficient', 'value_if_missing']
        """
        from omop_plp.results.stored_models import picked_model

        return picked_model(self.folder, self.records("models"), self._unsaved, where)

    def with_unsaved(self, models: Mapping[ModelKey, "Model"]) -> "Results":
        """Keep the models of the user's own estimators, which have no files, and return these results."""
        self._unsaved = models
        return self

    def _stored_predictions(self) -> "StoredPredictions":
        from omop_plp.results.predictions import StoredPredictions

        return StoredPredictions(self.folder, self.about.checksums.get("metrics.csv"))

    def read(self, name: str) -> bytes:
        """Return a file as the run wrote it. An edited table could give wrong figures, or reveal a small count."""
        try:
            content = (self.folder / name).read_bytes()
            if (
                not stored_formats.has_checksums(self.about.version)
                or text_checksum(content) == self.about.checksums[name]
            ):
                return content
        except (OSError, LookupError, TypeError):
            pass
        raise InputError(f"{self.folder / name} is missing, or was changed. Run the command that wrote it again.")

    def records(self, name: str) -> list[dict[str, str]]:
        """Return a table as text, without the cost of importing pandas."""
        is_old = self.about.version < FORMAT_VERSION
        content = frame_to_csv(self.table(name)) if is_old else self.read(f"{self._known(name)}.csv")
        rows = csv.DictReader(io.StringIO(content.decode(), newline=""))
        return [{key: cell.removeprefix("'") for key, cell in row.items()} for row in rows]

    @staticmethod
    def _known(name: str) -> str:
        if name not in TABLES:
            raise InputError(f"Results have no table '{name}'. {suggest(name, TABLES)}")
        return name
