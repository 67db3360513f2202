"""What a write did, or would do."""

from dataclasses import dataclass, field

_NOTHING = "The database holds nothing of pathemb's under this name. Check --property."


@dataclass
class Report:
    """A line for each thing that is written and for each that is removed, and whole sentences as notes."""

    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def lines(self, *, dry_run: bool) -> list[str]:
        lines = []
        if self.written:
            lines.append("Would write:" if dry_run else "Wrote:")
            lines += [f"  {line}" for line in self.written]
        if self.removed:
            lines.append("Would remove:" if dry_run else "Removed:")
            lines += [f"  {line}" for line in self.removed]
        return [*lines, *self.notes] or [_NOTHING]
