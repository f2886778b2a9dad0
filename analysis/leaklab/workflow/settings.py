"""Read the settings: the defaults, then ./leaklab.yaml, then --config or the command's flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from leaklab.errors import InputError
from leaklab.experiment.cases.documents import Document, problems_of
from leaklab.experiment.cases.fields import Name, Record, Repeats, ScaleName, TargetName, Text
from leaklab.store.layout import DEFAULT_OUTPUT, Layout

SETTINGS_FILE = Path("leaklab.yaml")


def _listed(value: Any) -> Any:
    """`--config cases=a,b` arrives as one string."""
    if isinstance(value, str):
        return [value] if Path(value).exists() else [word.strip() for word in value.split(",")]
    return () if value is None else value


class Settings(Record):
    cases: Annotated[tuple[Text, ...], BeforeValidator(_listed)] = ()
    targets: Annotated[tuple[TargetName, ...], BeforeValidator(_listed)] = ()
    arms: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = ()
    comparisons: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = ()
    """With either, only these arms, and those of these comparisons, are run."""
    scale: ScaleName = "quick"
    repeats: Repeats | None = None
    output: Text = DEFAULT_OUTPUT
    extras: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = ()
    explain: bool = False
    """If true, each compared arm that leaks is traced for its page."""
    partitions: Annotated[tuple[Text, ...], BeforeValidator(_listed)] = ()
    """Runs may use these partitions of a SLURM cluster. With none, they use its default one."""
    python: dict[Name, Text] = Field(default_factory=dict)
    """Each of these arms runs in that interpreter, in place of its locked environment."""

    @property
    def layout(self) -> Layout:
        return Layout(Path(self.output).expanduser())

    @field_validator("output")
    @classmethod
    def _no_wildcard(cls, output: str) -> str:
        if "{" in output or "}" in output:
            raise ValueError("has braces, which Snakemake reads as wildcards; choose another")
        return output


def load_settings(overrides: Mapping[str, object]) -> Settings:
    """Return the settings with these overrides, or raise InputError."""
    stored = Document(SETTINGS_FILE).validate(Settings) if SETTINGS_FILE.exists() else Settings()
    try:
        return Settings.model_validate(stored.model_dump() | dict(overrides))
    except ValidationError as error:
        problems = problems_of(error, Settings)
        raise InputError(
            "\n".join(f"The setting {'.'.join(map(str, key))}: {cause}" for key, cause in problems)
        ) from None
