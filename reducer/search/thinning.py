"""More rounds of less: room for a graph whose run time is spread over many operations, and so survives no cut."""

import logging
import math
from dataclasses import replace

from oracles.reading import MOST
from reducer.graph import cuts
from reducer.graph.weights import total_weight
from reducer.program.size import TINY
from reducer.search.door import AUDIT, Ruling
from reducer.search.pruning import Graphs
from reducer.search.trail import Trail

log = logging.getLogger(__name__)


class Thinner:
    def __init__(self, trail: Trail, graphs: Graphs) -> None:
        self.trail, self.graphs = trail, graphs
        self._size_when_asked, self._granted = math.inf, 1.0

    def make_room(self) -> bool:
        """Lets a long graph lose half of the cost that it has now, which more rounds pay for. Whether that is news.

        So a part that has most of the cost still cannot go. The rounds grow only as far as the graph has lost weight.
        """
        trail, door, bar = self.trail, self.trail.door, self.trail.step.bar
        first, graph = self.graphs.of(trail.state.steps[0].program), self.graphs.current
        if not (door.gauge.may_be_spread_thin and trail.program.knob and first and graph):
            return False
        if not TINY < (size := cuts.size(graph)) < self._size_when_asked:
            return False
        self._size_when_asked = size
        outcome = door.test(trail.program, replace(bar, spare=1.0), AUDIT)
        if outcome.ruling in (Ruling.BROKE, Ruling.LATE):
            return False
        floor = door.floor(outcome.run, bar)
        if min(outcome.margin, outcome.cost / floor) < MOST:  # more than a trial beside it can explain
            self._size_when_asked = math.inf
            return trail.undo_luck()
        most = total_weight(first) / total_weight(graph) / self._granted
        factor = min(most, floor / (MOST * outcome.cost))
        if factor <= 1:
            return False
        self._granted *= factor
        door.is_wary = trail.pool.width > 1
        log.debug("thinning out: %.3g times the rounds, %.3g in all", factor, self._granted)
        trail.rescale(lambda own: replace(own, limit=own.limit * factor))
        return True
