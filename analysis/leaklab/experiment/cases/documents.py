"""Read a YAML file into a model, or say which file, line and key is wrong and why."""

import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from leaklab.errors import InputError
from leaklab.experiment.cases.yaml_text import lost_text, syntax_fault
from leaklab.probe.text import decode_text

MAX_DOCUMENT_BYTES = 256 * 2**10
# Aliases can unfold a small file into billions of values.
MAX_VALUES = 20_000

Key = tuple[str | int, ...]
Problem = tuple[Key, str]
Model = TypeVar("Model", bound=BaseModel)


def suggestion(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """Suggest the next step after a word that is not among the choices."""
    choices = list(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    return otherwise or f"choose from {', '.join(choices)}"


class Document:
    """A YAML file whose scalars stay as typed, so that `python: 3.10` is not 3.1."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Key, int] = {}
        self._values = 0
        self.warnings: list[str] = []
        """Of text that YAML has dropped."""
        text = self._text = self._read()
        try:
            roots = [root for root in YAML(typ="safe", pure=True).compose_all(text) if root.value]
            self.data = self._plain(roots[0], ()) if roots else {}
        except MarkedYAMLError as error:
            raise InputError(f"{path}{syntax_fault(text, error)}") from None
        except YAMLError:
            raise InputError(f"{path}: has control characters; save it as plain text.") from None
        except RecursionError:
            raise InputError(f"{path}: is nested too deeply; flatten it.") from None
        if len(roots) > 1:
            raise InputError(
                f"{path}:{roots[1].start_mark.line + 1}: the `---` above it starts a second "
                "document, and a file holds one. Remove that line."
            )
        if not isinstance(self.data, dict):
            raise InputError(f"{path}: must be a mapping; write `key: value` lines.")

    def validate(self, model: type[Model]) -> Model:
        """Return the document as the model, or raise InputError with each problem's line."""
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            raise self.refusal(problems_of(error, model)) from None

    def refusal(self, problems: Sequence[Problem]) -> InputError:
        """Return the error that lists these problems, each with its line and key."""
        causes = (self._describe(key, cause) for key, cause in problems)
        return InputError("\n".join([*causes, *self.warnings]))

    def _describe(self, key: Key, cause: str) -> str:
        known = (key[:end] for end in range(len(key), 0, -1) if key[:end] in self._lines)
        line = next((f":{self._lines[part]}" for part in known), "")
        return f"{self.path}{line}: {'.'.join(map(str, key))}: {cause}"

    def _read(self) -> str:
        try:
            with self.path.open("rb") as stream:
                raw = stream.read(MAX_DOCUMENT_BYTES + 1)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}. Check the path.") from None
        if len(raw) > MAX_DOCUMENT_BYTES:
            raise InputError(f"{self.path}: is over {MAX_DOCUMENT_BYTES // 1024} KiB; shorten it.")
        try:
            return decode_text(raw)
        except UnicodeDecodeError:
            raise InputError(f"{self.path}: is not UTF-8 text; save it as UTF-8.") from None

    def _plain(self, node: Node, key: Key, after: int = 0) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise InputError(f"{self.path}: has over {MAX_VALUES} values; use fewer aliases.")
        if isinstance(node, ScalarNode):
            if warning := lost_text(self._text, node, key, after):
                self.warnings.append(self._describe(key, f"warning: {warning}"))
            return None if str(node.tag).endswith(":null") else node.value
        if isinstance(node, MappingNode):
            return self._mapping(node, key)
        for index, item in enumerate(node.value):
            self._lines[(*key, index)] = item.start_mark.line + 1
        return [self._plain(item, (*key, index)) for index, item in enumerate(node.value)]

    def _mapping(self, node: MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name = name_node.value if isinstance(name_node, ScalarNode) else "?"
            if key[-1:] != ("variables",):
                name = name.lower()
            self._lines[(*key, name)] = name_node.start_mark.line + 1
            if name in own:
                raise self.refusal([((*key, name), "is given twice; remove one")])
            value = self._plain(value_node, (*key, name), name_node.end_mark.index)
            if name == "<<" and isinstance(value, dict):
                merged |= value
            else:
                own[name] = value
        # A bare `before:` or `llvm:` is an entry with nothing to add.
        if key in (("arms",), ("targets",)):
            own = {name: {} if value is None else value for name, value in own.items()}
        return merged | own


def problems_of(error: ValidationError, model: type[BaseModel]) -> list[Problem]:
    """Turn pydantic's errors into keys and causes that a user understands."""
    details = error.errors()
    for detail in details:  # pydantic adds these tags, which a file does not have
        detail["loc"] = tuple(p for p in detail["loc"] if p not in ("[key]", "[edits]", "[file]"))
    return [(detail["loc"], _cause(detail, model)) for detail in details]


def _cause(detail: ErrorDetails, model: type[BaseModel]) -> str:
    match detail["type"]:
        case "extra_forbidden":
            *parent, name = detail["loc"]
            return f"unknown key; {suggestion(str(name), _keys_at(model, parent))}"
        case "missing":
            return "is missing; add it"
        case "value_error":
            return str(detail["ctx"]["error"])
        case "model_type" | "dict_type":
            return "must be a mapping; write indented `key: value` lines"
        case "tuple_type":
            return "must be a list; write [a, b]"
        case "string_type" if isinstance(detail["input"], list | dict):
            return "must be text, and YAML reads brackets or ': ' as structure; quote it"
        case "too_short":
            return f"needs at least {detail['ctx']['min_length']}; add more"
    given = "nothing" if detail["input"] is None else f"{detail['input']!r:.60}"
    return f"{detail['msg'].removeprefix('Input ')}; got {given}"


def _keys_at(model: type[BaseModel], key: Sequence[str | int]) -> list[str]:
    """The keys that the model allows below `key`."""
    schema = model.model_json_schema()

    def resolve(node: dict[str, Any]) -> dict[str, Any]:
        node = (node.get("anyOf") or node.get("oneOf") or [node])[0]
        return dict(schema["$defs"][node["$ref"].split("/")[-1]]) if "$ref" in node else node

    node = schema
    for part in key:
        child = node.get("properties", {}).get(part)
        node = resolve(child or node.get("items") or node["additionalProperties"])
    return list(node["properties"])
