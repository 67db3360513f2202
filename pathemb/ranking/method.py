"""What validation chose for a model to rank by."""

from dataclasses import dataclass

from pathemb.arrays import Array
from pathemb.ranking.blend import Blend
from pathemb.ranking.mixture import Mixture

VECTORS = "vectors"
BLENDED = "vectors and evidence"


@dataclass(frozen=True, eq=False)
class Choice:
    """A `system`, which is one of the above or a baseline, and the weights that turn its scores into chances."""

    system: str
    calibration: Array


@dataclass(frozen=True, eq=False)
class Method:
    """The choice for items without a known target, the choice for the others, and the blend if either needs it."""

    for_new: Choice
    for_known: Choice
    blend: Blend | Mixture | None
