"""The properties that pathemb writes, and how it knows them again.

Beside its vectors, a node gets a stamp such as ``<fingerprint> <lineage> <task>; own=51; query=-7;``. It names the
model that wrote them, and has a digest of each. A property that someone else sets later no longer fits its digest,
and so is no longer pathemb's. Version 0.1 wrote ``<fingerprint> <digest of the first vector>``.
"""

import json
from dataclasses import dataclass
from enum import Enum
from typing import Any

import xxhash

from pathemb_neo4j.cypher import escaped

EXTRA_DIMENSIONS = 2
STAMP_ENDING = "_model"
PREDICTED_ENDING = "_predicted"
NO_TASK = "-"
NOT_A_STAMP = "?"

_STAMP = "[0-9a-f]{16} [^ ;]+ [^ ;]+;.*"
_LABEL_STAMP = "pathemb label"
_SHORT_STAMP = "[0-9a-f]{16} -?[0-9]+"


class Form(Enum):
    """A node's own vector, and its two forms for ranking. The value is the ending of the property's name."""

    OWN = ""
    TARGET = "_target"
    QUERY = "_query"

    def size(self, width: int) -> int:
        """The length of a vector of this form, where the nodes' own have `width` entries."""
        return width if self is Form.OWN else width + EXTRA_DIMENSIONS


@dataclass(frozen=True)
class Stamp:
    """Which model wrote a node's vectors. `task` is a digest of the question that it answers."""

    fingerprint: str
    lineage: str
    task: str

    def __str__(self) -> str:
        return f"{self.fingerprint} {self.lineage} {self.task}"

    @classmethod
    def parse(cls, text: str) -> "Stamp":
        """A short stamp has only a fingerprint, which is also the lineage of that model's updates."""
        parts = text.split(" ")
        return cls(*parts) if len(parts) == 3 else cls(text, text, NO_TASK)


@dataclass(frozen=True)
class Properties:
    """The properties whose names start with `stem`. The Cypher that the methods return is about the node `n`."""

    stem: str

    @property
    def stamp(self) -> str:
        return self.stem + STAMP_ENDING

    @property
    def names(self) -> list[str]:
        return [*map(self.name, Form), self.stamp]

    def name(self, form: Form) -> str:
        return self.stem + form.value

    def index_name(self, label: str, form: Form) -> str:
        return f"pathemb {label}.{self.name(form)}"

    def vector(self, form: Form) -> str:
        return f"n.{escaped(self.name(form))}"

    def set_stamp(self, forms: list[Form]) -> str:
        """Cypher that stamps the vectors of some forms as written by the model `$stamp`."""
        return f"SET n.{escaped(self.stamp)} = $stamp + ';' + {' + '.join(map(self._seal, forms))}"

    def read_stamp(self) -> str:
        """Cypher for the text of the node's `Stamp`: empty if it has none, or else `NOT_A_STAMP`."""
        stamp = f"n.{escaped(self.stamp)}"
        return f"""CASE WHEN {stamp} IS NULL THEN ''
            WHEN {stamp} =~ '{_STAMP}' THEN split({stamp}, ';')[0]
            WHEN {stamp} =~ '{_SHORT_STAMP}' THEN left({stamp}, 16)
            ELSE '{NOT_A_STAMP}' END"""

    def is_ours(self, form: Form) -> str:
        """Cypher for whether pathemb wrote the node's vector of a form: null if there is none."""
        stamp = f"n.{escaped(self.stamp)}"
        fits_short_stamp = f"{stamp} ENDS WITH ' ' + {self._digest(form)}"
        if form is not Form.OWN:
            own_size = f"size({self._floats(Form.OWN)})"
            fits_short_stamp += f" OR size({self._floats(form)}) = {own_size} + {EXTRA_DIMENSIONS}"
        return f"""CASE WHEN {self.vector(form)} IS NULL THEN null
            WHEN {stamp} CONTAINS {self._seal(form)} THEN true
            ELSE coalesce({stamp} =~ '{_SHORT_STAMP}' AND ({fits_short_stamp}), false) END"""

    def _seal(self, form: Form) -> str:
        return f"' {form.name.lower()}=' + {self._digest(form)} + ';'"

    def _digest(self, form: Form) -> str:
        return f"toString(toInteger(({self._floats(form)})[0] * 1e9))"

    def _floats(self, form: Form) -> str:
        vector = self.vector(form)
        return f"CASE WHEN {vector} IS :: LIST<FLOAT NOT NULL> THEN {vector} END"


@dataclass(frozen=True)
class LabelProperties:
    """The properties that hold a node's predicted label and its chance. Their stamp has a digest of each."""

    stem: str

    @property
    def label(self) -> str:
        return self.stem + PREDICTED_ENDING

    @property
    def chance(self) -> str:
        return self.stem + "_chance"

    @property
    def stamp(self) -> str:
        return self.label + STAMP_ENDING

    @property
    def names(self) -> list[str]:
        return [self.label, self.chance, self.stamp]

    def stamp_for(self, label: Any, chance: Any) -> str:
        return _LABEL_STAMP + self._seal(self.label, label) + self._seal(self.chance, chance)

    def is_ours(self, name: str, value: Any, stamp: Any) -> bool:
        """Whether pathemb wrote the `value` that a node with some `stamp` has for one of the properties."""
        if not isinstance(stamp, str) or not stamp.startswith(_LABEL_STAMP):
            return False
        return name == self.stamp or self._seal(name, value) in stamp

    def is_stamped(self) -> str:
        """Cypher for whether pathemb wrote a label to the node `n`."""
        return f"n.{escaped(self.stamp)} STARTS WITH '{_LABEL_STAMP}'"

    def _seal(self, name: str, value: Any) -> str:
        return " " + xxhash.xxh32_hexdigest(json.dumps([name, value], default=str).encode())
