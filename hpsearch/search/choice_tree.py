"""The discrete values of an objective's trials as a prefix tree, to detect duplicates."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from hpsearch.search.space import Dimension, count_values
from hpsearch.search.trial import Trial


@dataclass(eq=False)
class ChoiceTree:
    """What the objective does after the values that lead to this node.

    Only a complete trial shows that no parameter follows. One that was pruned or failed here may
    have ended before it declared the rest.
    """

    parameter: tuple[str, Dimension] | None = None  # the next one that is declared
    children: dict[str, ChoiceTree] = field(default_factory=dict)  # by the repr of its value
    is_complete: bool = False
    early_exits: list[int] = field(default_factory=list)  # the numbers of those trials

    def add_trial(self, trial: Trial) -> None:
        node = self
        for name, dimension in trial.result.get_dimensions().items():
            node.parameter = name, dimension
            if count_values(dimension) == math.inf:
                return  # no two trials are equal from here on
            node = node.children.setdefault(repr(trial.params[name]), ChoiceTree())
        if trial.result.is_complete:
            node.is_complete = True
        else:
            node.early_exits.append(trial.number)

    def find_destination(self, get_value: Callable[[str, Dimension], Any]) -> ChoiceTree | Hashable:
        """The leaf that these values reach, or else a key for the edge where they leave the tree.

        Trials with equal destinations may be duplicates.
        """
        node = self
        while node.parameter:
            if count_values(node.parameter[1]) == math.inf:
                return object()
            key = repr(get_value(*node.parameter))
            if key not in node.children:
                return node, key
            node = node.children[key]
        return node
