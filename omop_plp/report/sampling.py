"""What each sampler did to the AUROC, against the same learner without sampling."""

from dataclasses import dataclass, field
from statistics import median

from omop_plp.report.analyses import Analysis, Score

UNSAMPLED = "none"


class Differences(list[float]):
    def add(self, sampled: Score, unsampled: Score) -> None:
        if sampled.value is not None and unsampled.value is not None:
            self.append(sampled.value - unsampled.value)

    @property
    def median(self) -> float:
        return median(self)


@dataclass
class Effect:
    internal: Differences = field(default_factory=Differences)
    external: Differences = field(default_factory=Differences)
    was_applied: bool = False


def effects_of(analyses: list[Analysis]) -> dict[str, dict[str, Effect]]:
    """By learner and sampler. A sampler that was not needed adds nothing: its zeros would pass for evidence."""
    effects: dict[str, dict[str, Effect]] = {}
    for analysis in analyses:
        unsampled = {model.learner: model for model in analysis.models if model.sampler == UNSAMPLED}
        for model in analysis.models:
            baseline = unsampled.get(model.learner)
            if baseline is None or baseline is model:
                continue
            effect = effects.setdefault(model.learner, {}).setdefault(model.sampler, Effect())
            if not model.is_repeat:
                effect.was_applied = True
                effect.internal.add(model.score("auroc"), baseline.score("auroc"))
                for database in analysis.others:
                    effect.external.add(model.external(database), baseline.external(database))
    return effects
