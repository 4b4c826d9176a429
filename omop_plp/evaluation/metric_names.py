"""Lists of metrics."""

MONITORED = ("auroc", "observed_expected", "calibration_slope", "event_rate")
