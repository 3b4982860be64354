"""The one fit of a cost against a size: for going down, for going up and for the report."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

# No ordinary algorithm grows with a higher power than this: beyond it, the size is a depth or a rank.
STEEP = 2.5


@dataclass(frozen=True)
class CostModel:
    size: float
    cost: float
    """At `size`, the largest that was measured."""
    exponent: float
    """Of a power law."""
    factor: float
    """For each step of an exponential."""
    slope: float
    """Of a straight line."""

    @property
    def steep(self) -> bool:
        return self.exponent > STEEP

    def cost_at(self, size: float) -> float:
        if self.steep:
            return self.cost * self.factor ** (size - self.size)
        if self.exponent < 1 and self.slope > 0:
            return self.cost + self.slope * (size - self.size)
        return self.cost * (size / self.size) ** max(1.0, self.exponent)

    def size_for(self, cost: float) -> float:
        """Growth that is less than linear is taken for linear growth on top of something fixed."""
        if self.steep:
            return self.size + math.log(cost / self.cost) / math.log(self.factor)
        if self.exponent < 1 and self.slope > 0:
            return self.size + (cost - self.cost) / self.slope
        return self.size * (cost / self.cost) ** (1 / max(1.0, self.exponent))


def fit(costs: Mapping[float, float]) -> CostModel:
    """From positive costs by size. With one point, the cost is taken to be in proportion."""
    largest = max(costs)
    if len(costs) == 1:
        return CostModel(largest, costs[largest], 1.0, 1.0, costs[largest] / largest)
    sizes, log_costs = list(costs), list(map(math.log, costs.values()))
    return CostModel(
        largest,
        costs[largest],
        statistics.linear_regression(list(map(math.log, sizes)), log_costs).slope,
        math.exp(statistics.linear_regression(sizes, log_costs).slope),
        statistics.linear_regression(sizes, list(costs.values())).slope,
    )
