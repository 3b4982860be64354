"""The gauge for what devices send each other."""

from oracles.gauges.base import Gauge, anywhere
from oracles.measurement import Sides
from oracles.reading import AtPlace, Reading, Stop, shares


class Communicating(Gauge):
    # The figure is exact, so it only has to stand clear of the scalars that any sharded computation sums.
    clear = 1e5
    noise = 0.0

    @property
    def only_compiles(self) -> bool:
        return self.oracle is self.lead

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        culprit, cost = self.at(sides.b, at_place)
        kinds = {f"`{kind}`": size for kind, size in culprit.collectives.items()}
        return Reading(cost, culprit, breakdowns={"collective": shares(kinds)})

    def seconds_for(self, cost: float) -> float:
        return self.original.b["compile_time"]

    def stop(self, met: float, finishes: bool) -> Stop:
        return super().stop(met, finishes) if self.endless and not finishes else Stop()
