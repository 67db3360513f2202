"""Everything that decides what training produces."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from pathemb.errors import PathembError, unknown

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Amount = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0)]
TaskLoss = Literal["softmax", "hinge", "bpr", "logistic"]
Self = TypeVar("Self", bound="_Plain")
Share = Annotated[float, Field(ge=0, le=1)]
_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str | MetaPath) else value)


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("objective", "network_loss", "task_loss", "direction", mode="before", check_fields=False)
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                raise unknown("setting", name, type(self).model_fields) from None
            given = "is missing" if problem["type"] == "missing" else f"is {problem['input']!r}"
            raise PathembError(f"The setting {name} {given}. {problem['msg']}.") from None


class MetaPath(_Record):
    """A path and how it is trained. A plain string stands for a path with these defaults."""

    pattern: str
    weight: Amount = 1.0
    direction: Literal["both", "forward", "reverse"] = "both"
    context: bool = False
    noise_power: Share = 0.75
    base_degree: Amount = 1.0
    row_power: Amount = 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"pattern": value} if isinstance(value, str) else value


class _Plain(_Record):
    """The settings whose defaults are the same for every job."""

    objective: Literal["default", "original"] = "default"
    seed: Count = 0

    negatives: Annotated[int, Field(ge=0, le=1000)] = 5
    network_loss: Literal["skipgram", "hinge"] = "skipgram"
    normalize_paths: bool = True
    scale_rate: Amount = 0.0

    task_l2: Amount = 0.0
    task_base_degree: Amount = 1.0
    ignore_feature_weights: bool = False
    network_share: Share = 0.8
    listed_negative_share: Share = 0.0
    own_weight: Amount = 2.0
    recency: Annotated[float, Field(ge=0, le=20)] = 2.0

    validation: bool = True
    evidence: bool = True

    def changed(self: Self, **values: Any) -> Self:
        """A copy with other values for some settings."""
        return type(self)(**dict(self) | values)


class Settings(_Plain):
    """The settings as a user gives them, in which None leaves the choice to pathemb. docs/settings.md explains each."""

    predict: str | None = None
    features: Annotated[tuple[str, ...] | None, _ONE_OR_MORE] = None
    paths: Annotated[tuple[MetaPath, ...] | None, _ONE_OR_MORE] = None
    dim: Annotated[int, Field(ge=1, le=4096)] | None = None
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    samples: Annotated[int, Field(ge=0, lt=2**62)] | None = None
    network_rate: Amount | None = None
    path_bias_rate: Amount | None = None
    network_l2: Amount | None = None
    smoothing: Annotated[int, Field(ge=0, le=100)] | None = None
    task_loss: TaskLoss | None = None
    passes: Count | None = None
    task_rate: Amount | None = None
    temperature: Annotated[float, Field(ge=0.04)] | None = None
    task_negatives: Annotated[int, Field(ge=1, le=65536)] | None = None
    type_rate: Amount | None = None
    target_bias_rate: Amount | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    task_noise_power: Share | None = None

    def filled(self, **defaults: Any) -> Settings:
        """With `defaults` for the settings that are still None."""
        return self.changed(**{name: value for name, value in defaults.items() if getattr(self, name) is None})


class ResolvedSettings(_Plain):
    """The settings with every choice made, as a model records them. One that the job has no use for is 0 or empty."""

    predict: str = ""
    features: tuple[str, ...] = ()
    paths: tuple[MetaPath, ...] = ()
    dim: int
    threads: int
    samples: int
    network_rate: float
    path_bias_rate: float
    network_l2: float
    smoothing: int
    task_loss: TaskLoss
    passes: int = 0
    task_rate: float = 0.1
    temperature: float = 0.1
    task_negatives: int = 128
    type_rate: float = 0.0
    target_bias_rate: float = 0.0
    dropout: float = 0.0
    task_noise_power: float = 0.0

    @property
    def active_paths(self) -> list[MetaPath]:
        """The paths with a weight above zero."""
        return [path for path in self.paths if path.weight > 0]


def respelled(values: Mapping[str, Any]) -> dict[str, Any]:
    """People may type a setting's name in capitals, or with hyphens."""
    return {name.lower().replace("-", "_"): value for name, value in values.items()}


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in a TOML file, checked. Its table `load` has options for reading the graph."""
    try:
        values = respelled(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        Settings(**{name: value for name, value in values.items() if name != "load"})
    except (ValueError, PathembError) as error:
        raise PathembError(f"{path}: {error}") from None
    return values


def to_toml(values: Mapping[str, Any]) -> str:
    """Settings as `read_settings` reads them."""
    return tomli_w.dumps({name: value for name, value in values.items() if value is not None})
