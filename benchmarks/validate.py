"""The validation phase of a run, alone in a process: python -m benchmarks.validate RESULTS SITE"""

import sys
from pathlib import Path

import omop_plp as plp
from omop_plp._utils.cores import Cores, available_cores
from omop_plp.workflows.runner.site_tasks import SiteTasks

results, site = Path(sys.argv[1]), sys.argv[2]
study = plp.load_study(results / "resolved_study.yaml")
workbench, cores = SiteTasks(study, "there", plp.extract(study, site)), Cores(available_cores())
cores.map(lambda model: workbench.validate("gi_bleed", model.read_bytes(), None, cores), (results / "models").iterdir())
