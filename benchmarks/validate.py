"""The validation phase of a run, alone in a process: python -m benchmarks.validate RESULTS SITE"""

import sys
from pathlib import Path

import omop_plp as plp
from omop_plp._utils.cores import Cores, available_cores
from omop_plp.models.unseen.recognition import KnownRows
from omop_plp.workflows.runner.site_tasks import SiteTasks

results, site = Path(sys.argv[1]), sys.argv[2]
study = plp.load_study(results / "resolved_study.yaml")
problem, cores = study.problems[0].key, Cores(available_cores())
tasks = SiteTasks(study, "there", {problem: plp.extract(study, site)})
models = (results / "models").iterdir()
cores.map(lambda model: tasks.validate(problem, model.read_bytes(), KnownRows(), None, cores), models)
