"""A recipient who bounds every cell of a site's crossed subgroups, risk bands and outcome by integer programming."""

from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint, milp

from tests.results.recipient import tens


class SubgroupRecipient:
    """Reads Table 1 and a validation's subgroups, thresholds and curves. `people` has a column for each grouping, and
    `risk` and `y`. They serve only to tell the recipient the reason for each blank, and half a step of the events."""

    def __init__(self, tables, people, groupings, thresholds):
        self.groupings, self.thresholds, self._bounds = groupings, thresholds, []
        people = people.assign(band=np.searchsorted(thresholds, people.risk, "right"))
        axes = {name: sorted(people[name].unique()) for name in groupings}
        axes |= {"band": range(len(thresholds) + 1), "y": [0, 1]}
        index = pd.MultiIndex.from_product(axes.values(), names=list(axes))
        self.cells = index.to_frame(index=False)
        self.truth = people.groupby(list(axes)).size().reindex(index, fill_value=0).to_numpy()
        self.ill = self.cells.y == 1
        (population,) = tables["populations"].itertuples()
        self._rounded(self.cells.y >= 0, population.rows)
        self._between(self.ill, population.events - 5, population.events + 4)
        self._between(self.ill, *(self.count(self.ill) // 5 * 5 + np.array([0, 4])))
        self._read_table_one(tables["table_one"])
        self._read_subgroups(tables["subgroups"], tables["subgroup_metrics"])
        self._read_curves(tables["curves"])

    def count(self, which):
        return int(self.truth @ which)

    def small_counts(self):
        """Yield each count from 1 to 9 of one or two subgroups, in any run of bands, with its bounds."""
        groups = [self.cells[name] == level for name in self.groupings for level in self.cells[name].unique()]
        groups += [one & other for one, other in combinations(groups, 2)] + [self.cells.y >= 0]
        bands = [
            self.cells.band.between(low, high - 1) for low, high in combinations(range(len(self.thresholds) + 2), 2)
        ]
        sets = (
            1.0 * (group & band & kind).to_numpy()
            for group, band, kind in product(groups, bands, (self.ill, ~self.ill))
        )
        constraint = LinearConstraint(*map(np.array, zip(*self._bounds, strict=True)))
        assert (np.array(constraint.residual(self.truth)) >= 0).all(), "the recipient misread a figure"
        small = np.unique([one for one in sets if 1 <= self.count(one) <= 9], axis=0)
        lowest, highest = small @ self.truth, small @ self.truth
        for place, sign in product(range(len(small)), (1, -1)):
            # Every table that is found bounds all the counts, so few need a search of their own.
            if highest[place] - lowest[place] < 4:
                fitting = milp(sign * small[place], constraints=constraint, integrality=1).x.round()
                lowest, highest = np.minimum(lowest, small @ fitting), np.maximum(highest, small @ fitting)
        return zip(small @ self.truth, lowest, highest, strict=True)

    def _between(self, which, low, high):
        self._bounds.append((1.0 * which.to_numpy(), low, high))

    def _rounded(self, which, shown):
        assert shown % 10 == 0
        self._between(which, shown - 5, shown + 4)

    def _read_table_one(self, table):
        for (name, level), own in table[table.characteristic.isin(self.groupings)].groupby(["characteristic", "level"]):
            members, (whole, ill, well) = self.cells[name] == level, own.rows
            if level == "rarer categories":
                members = ~self.cells[name].isin(table.level[table.characteristic == name])
            if np.isnan(ill):
                self._between(members, 1, 14) if np.isnan(whole) else self._rounded(members, whole)
                for side in (members & self.ill, members & ~self.ill):
                    self._between(side, *((0, 14) if self.count(side) < 15 else (15, np.inf)))
            else:
                self._rounded(members & self.ill, ill)
                self._between(members & ~self.ill, well - 5, np.inf if well == own.of_rows.iloc[2] else well + 4)

    def _read_subgroups(self, groups, metrics):
        for name in self.groupings:
            for level in self.cells[name].unique():
                for side in ((self.cells[name] == level) & kind for kind in (self.ill, ~self.ill)):
                    self._between(side, *((0, 9) if self.count(side) < 10 else (10, np.inf)))
        for group in groups.itertuples():
            members = self.cells[group.grouping] == group.group
            self._rounded(members, group.rows)
            self._rounded(members & self.ill, group.events)
            own = metrics[(metrics.grouping == group.grouping) & (metrics.group == group.group)]
            for band, threshold in enumerate(self.thresholds, start=1):
                flagged, shown = (
                    members & (self.cells.band >= band),
                    own[own.threshold == threshold].set_index("metric").value,
                )
                # The recipient is told both rounded counts, and every figure must follow from them.
                true, false = (tens(self.count(flagged & kind)) for kind in (self.ill, ~self.ill))
                self._rounded(flagged & self.ill, true)
                self._rounded(flagged & ~self.ill, false)
                others = group.rows - group.events
                with np.errstate(all="ignore"):
                    follow = {
                        "sensitivity": np.divide(true, group.events),
                        "specificity": 1 - np.divide(false, others),
                        "ppv": np.divide(true, true + false),
                        "npv": np.divide(others - false, group.rows - true - false),
                        "net_benefit": (true - false * threshold / (1 - threshold)) / group.rows,
                    }
                for metric, value in shown.dropna().items():
                    assert abs(value - follow[metric]) < 6e-4, f"{metric} does not follow from the rounded counts"

    def _read_curves(self, curve):
        for band, threshold in enumerate(self.thresholds, start=1):
            if threshold in curve.risk_from.to_numpy():
                above = curve[curve.risk_from >= threshold]
                self._rounded((self.cells.band >= band) & self.ill, above.events.sum())
                self._rounded((self.cells.band >= band) & ~self.ill, (above.rows - above.events).sum())
