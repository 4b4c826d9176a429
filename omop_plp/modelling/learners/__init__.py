"""The learners that a study can name."""

from omop_plp.modelling.learners.boosting import XGBoost
from omop_plp.modelling.learners.forest import RandomForest
from omop_plp.modelling.learners.lasso import Lasso
from omop_plp.study.base import Menu

MENU = Menu(kinds={"lasso": Lasso, "random_forest": RandomForest, "xgboost": XGBoost}, default=["lasso"])
