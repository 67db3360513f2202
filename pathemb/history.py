"""What happened in training, as a model remembers it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pathemb.arrays import Array
from pathemb.settings import MetaPath


@dataclass(frozen=True)
class Interval:
    """A mean, and the half-width of the interval round it."""

    mean: float
    margin: float


@dataclass
class TrainingRecord:
    """How far a trainer has come. `losses` has each objective's curve, as pairs of a sample count and a loss."""

    chunk: int = 0
    samples: int = 0
    seconds: float = 0.0
    losses: dict[str, list[list[float]]] = field(default_factory=dict)
    smoothing_rounds: int = 0


@dataclass(frozen=True)
class Guess:
    """A target that was predicted for a held-out item, whether it is a true one, and the reason."""

    target: str
    true: bool
    why: str


@dataclass(frozen=True)
class Example:
    """A held-out item, and the first targets that were predicted for it."""

    item: str
    predicted: list[Guess]


@dataclass(frozen=True)
class Comparison:
    """Several systems on the same items.

    Attributes:
        items: How many.
        systems: The measures of each.
        used: The system that the model ranks these items by.
        rival: The best of the baselines, or another model.
        measure: What they are compared by.
        lead: The mean over items of `used` less `rival`.
    """

    items: int
    systems: Mapping[str, Mapping[str, Interval]]
    used: str
    rival: str
    measure: str
    lead: Interval


@dataclass(frozen=True)
class Validation:
    """How a model did on held-out items.

    Attributes:
        items: How many new items were asked about or, if there were none, known ones.
        order: What chose them: ``time``, ``links`` or ``random``.
        systems: The measures of the model and of each baseline, on those.
        examples: A few of the items, with their predictions.
        passes: The passes that were trained.
        checks: The rank gain at each check along the way.
        groups: The comparison for ``new`` items, and that for ``known`` ones, if there were enough.
        restating: The relations that said the same as the links, and so were held out with them.
        trend_weight: How much the targets with recent links are favoured.
    """

    items: int
    order: str
    systems: Mapping[str, Mapping[str, Interval]]
    examples: list[Example]
    passes: int
    checks: list[float]
    groups: Mapping[str, Comparison] = field(default_factory=dict)
    restating: list[str] = field(default_factory=list)
    trend_weight: float = 0.0


@dataclass(frozen=True)
class PathTrial:
    """What a meta-path gained alone, and when it was added to those already kept."""

    path: str
    alone: Interval
    added: Interval | None
    kept: bool


@dataclass(frozen=True)
class PathSearch:
    """The rank gain without paths, each path's trial, and the paths that were chosen."""

    baseline: float
    rows: list[PathTrial]
    paths: list[MetaPath]


@dataclass(frozen=True)
class Update:
    """What `start` did.

    Attributes:
        summary: A sentence for the report.
        drift: The share of the graph that has changed since the model was last trained afresh.
    """

    summary: str
    drift: float


@dataclass(frozen=True)
class History:
    """All of the above, and the weight that was learned for each type of feature."""

    training: TrainingRecord
    validation: Validation | None = None
    search: PathSearch | None = None
    update: Update | None = None
    type_weights: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Parameter:
    """An array that an objective learns beside the table. Further training goes on from it."""

    values: Array
    one_for_each: Literal["row", "node type", "target", "path", "nothing"]
