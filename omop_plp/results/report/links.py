"""The link to a model's page. It names the model, so it leads to the same one in any report that has it."""

from urllib.parse import urlencode

from omop_plp.evaluation.across_models.sampling import UNSAMPLED
from omop_plp.study.model_key import ModelKey

_UNSAID = ModelKey._field_defaults | {"sampler": UNSAMPLED}


def link_to(key: ModelKey) -> str:
    names = {part: name for part, name in key._asdict().items() if name != _UNSAID.get(part)}
    return f"#model?{urlencode(names, safe=':')}"
