"""How the user wants a model to be written."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from pathemb.plugin import PathembError
from pathemb_neo4j.database import Database
from pathemb_neo4j.reading.catalogue import Key
from pathemb_neo4j.writing.claim import claimed


@dataclass(frozen=True)
class WriteOptions:
    """The options of `Neo4jAdapter` that are about writing. `stem` is its `property`."""

    stem: str | None
    keys: Mapping[str, Key]
    predictions: int | None
    all_items: bool
    tolerance: float
    overwrite: bool
    dry_run: bool

    def __post_init__(self) -> None:
        if not isinstance(self.stem, str | None) or self.stem == "":
            raise PathembError(f"{self.stem!r} cannot be a property's name. Choose another --property.")
        if not isinstance(self.predictions, int | None) or (self.predictions or 0) < 0:
            raise PathembError(f"The number of predictions is {self.predictions!r}. Use a whole number, or 0 for none.")
        if self.all_items and not self.predictions:
            raise PathembError("--all says which items get predictions. Add --predictions with their number.")
        if not isinstance(self.tolerance, int | float) or not 0 <= self.tolerance < 1:
            raise PathembError(f"The tolerance is {self.tolerance!r}. Use a number from 0 to less than 1.")

    def alone(self, database: Database, subject: str) -> AbstractContextManager[Database]:
        """The database, while nobody else writes `subject`. A dry run claims nothing."""
        return nullcontext(database) if self.dry_run else claimed(database, subject)
