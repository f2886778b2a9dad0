"""Define the kinds of value in a case file, and the spellings that each accepts."""

import ast
import inspect
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, WithJsonSchema
from pydantic.functional_validators import AfterValidator, BeforeValidator

from leaklab.experiment.quantities import parse_duration, parse_size

MAX_REPEATS = 100


def _describe_keys(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """Add the fields' docstrings. `use_attribute_docstrings` would cost every start 70 ms."""
    for base in reversed(model.__mro__[: model.__mro__.index(Record)]):
        (definition,) = ast.parse(inspect.getsource(base)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    key = model.model_fields[name].alias or name
                    schema["properties"][key]["description"] = inspect.cleandoc(text)
    if "environments_file" in model.model_fields:  # which may have them all
        schema["required"].remove("environments")


class Record(BaseModel):
    """Immutable data in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", json_schema_extra=_describe_keys)


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _target(value: Any) -> Any:
    return "llvm" if _lower(value) == "cpu" else _lower(value)


def _name(value: str) -> str:
    plain = value.replace("-", "").replace("_", "")
    if not (plain.isascii() and plain.isalnum() and value[0].isalnum() and len(value) <= 64):
        raise ValueError(f"{value!r} is not a name; use up to 64 letters, digits, - and _")
    return value


def _link(value: str) -> str:
    if not value.lower().startswith(("https://", "http://")):
        raise ValueError(f"{value!r} is not a link; it must start with https:// or http://")
    return value


def _inside(value: str) -> str:
    path = PurePosixPath(value)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{value!r} leaves its folder; give a path below that")
    return value


def _variables(values: dict[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if not (name.isascii() and name.isidentifier()) or "\0" in value:
            raise ValueError(f"{name!r} cannot be an environment variable; rename it")
        if name.startswith("LEAKLAB_"):
            raise ValueError(f"{name} starts with LEAKLAB_, which leaklab sets; rename it")
    return values


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number", "boolean"]})
AnyCase = BeforeValidator(_lower)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Name = Annotated[str, AnyCase, AfterValidator(_name)]
Link = Annotated[Text, AfterValidator(_link)]
InnerPath = Annotated[Text, AfterValidator(_inside)]
Size = Annotated[int, Field(gt=0, lt=2**60), BeforeValidator(parse_size), _TEXT_OR_NUMBER]
Duration = Annotated[float, Field(gt=0), BeforeValidator(parse_duration), _TEXT_OR_NUMBER]
Repeats = Annotated[int, Field(ge=1, le=MAX_REPEATS)]
Variables = Annotated[dict[str, Annotated[str, _TEXT_OR_NUMBER]], AfterValidator(_variables)]

TargetName = Annotated[
    Literal["llvm", "cuda"],
    BeforeValidator(_target),
    WithJsonSchema({"enum": ["llvm", "cpu", "cuda"]}),
]
ScaleName = Annotated[Literal["quick", "faithful"], AnyCase]
Question = Annotated[Literal["growth", "peak", "retention", "budget"], AnyCase]
Kind = Annotated[
    Literal[
        "native-heap", "refcount", "cycle", "cache", "handles", "retention", "peak", "not-a-leak"
    ],
    AnyCase,
]
Evidence = Annotated[
    Literal[
        "released", "patched", "forward-ported", "script", "workaround", "proposed", "emulated"
    ],
    AnyCase,
]
