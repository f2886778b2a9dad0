"""Write the reference from the code. With --check, fail if a page on disk is out of date.

Flags and their help come from the parsers, case keys from the models, and JSON keys from the
functions and dataclasses that make them. keys.yaml describes each key that has no docstring.
"""

import argparse
import ast
import dataclasses
import inspect
import json
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest
from ruamel.yaml import YAML

from leaklab import plugin
from leaklab.commands import make_parser
from leaklab.counters import COUNTERS
from leaklab.experiment.cases.model import Case
from leaklab.report.labels import GLOSSARY
from leaklab.workflow.settings import Settings

HERE = Path(__file__).resolve().parent
KEYS = YAML(typ="safe", pure=True).load(HERE / "keys.yaml")
NOTICE = "<!-- `make docs` writes this page from the code and keys.yaml. Do not edit it. -->"


def table(headers: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head, *body = (
        f"| {' | '.join(' '.join(cell.split()).replace('|', '&#124;') for cell in row)} |"
        for row in (headers, *rows)
    )
    return "\n".join([head, "|---" * (head.count("|") - 1) + "|", *body])


def require_described(where: str, keys: Iterable[str], described: Mapping[str, str]) -> None:
    if wrong := sorted(set(keys) ^ described.keys()):
        sys.exit(f"keys.yaml: under {where}, add or remove {', '.join(wrong)}.")


def commands_page() -> Iterator[str]:
    yield f"# Commands, flags and settings\n\n{KEYS['commands']}"
    (commands,) = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        if parser.description:
            yield f"## leaklab {name}\n\n{parser.description} {parser.epilog or ''}".strip()
            yield from flag_tables(parser._actions)
    yield f"## pytest\n\n{KEYS['pytest']}"
    yield from pytest_flags()
    yield f"## Settings\n\n{KEYS['settings']}"
    yield keys_table("Settings", schema := Settings.model_json_schema(), schema)


def pytest_flags() -> Iterator[str]:
    options = pytest.Parser(_ispytest=True)
    plugin.pytest_addoption(options)
    flags = options.getgroup("leaklab").options
    return flag_tables(
        argparse.Action(names, "", metavar=how.get("metavar"), help=how["help"])
        for names, how in ((one.names(), one.attrs()) for one in flags)
    )


def flag_tables(actions: Iterable[argparse.Action]) -> Iterator[str]:
    def usage(action: argparse.Action) -> str:
        value = str(action.metavar or " or ".join(action.choices or ()))
        return f"`{' '.join(filter(None, [', '.join(action.option_strings), value]))}`"

    if rows := [(usage(action), str(action.help)) for action in actions if action.dest != "help"]:
        yield table(["Argument", "Meaning"], rows)


def case_page() -> Iterator[str]:
    yield f"# The keys of case.yaml\n\n{KEYS['case']}"
    schema = Case.model_json_schema()
    yield f"## The top level\n\n{keys_table('Case', schema, schema)}"
    for name, title in KEYS["headings"].items():
        model = schema["$defs"][name]
        parts = (f"## {title}", model.get("description"), keys_table(name, model, schema))
        yield from filter(None, parts)
    require_described("headings", schema["$defs"], KEYS["headings"])


def keys_table(name: str, model: Mapping[str, Any], schema: Mapping[str, Any]) -> str:
    keys, described = model["properties"], KEYS["models"].get(name, {})
    require_described(name, (key for key in keys if "description" not in keys[key]), described)

    def default(key: str) -> str:
        if key in model.get("required", ()):
            return "required"
        value = keys[key].get("default")
        is_plain = value not in (None, [], {}) and not isinstance(value, dict)
        return f"`{json.dumps(value).strip(chr(34))}`" if is_plain else ""

    rows = (
        (f"`{key}`", kind_of(one), default(key), one.get("description") or described[key])
        for key, one in keys.items()
    )
    return table(["Key", "Value", "Default", "Meaning"], rows)


def kind_of(node: Mapping[str, Any]) -> str:
    if choices := node.get("anyOf") or node.get("oneOf"):
        return " or ".join(kind_of(one) for one in choices if one.get("type") != "null")
    if "$ref" in node:
        title = KEYS["headings"][node["$ref"].rpartition("/")[2]]
        return f"[keys](#{title.replace(' ', '-').lower()})"
    if "enum" in node:
        return ", ".join(f"`{value}`" for value in node["enum"])
    if node["type"] == "array":
        return f"list of {kind_of(node['items'])}"
    if node["type"] == "object":
        return f"{kind_of(node['additionalProperties'])} by name"
    plain = {"string": "text", "integer": "whole number", "boolean": "true or false"}
    return "text or number" if isinstance(node["type"], list) else plain.get(node["type"], "number")


def json_page() -> Iterator[str]:
    yield f"# JSON and tables\n\n{KEYS['json']['about']}"
    for title, section in KEYS["json"]["sections"].items():
        yield f"## {title}"
        for part in section:
            yield part["about"]
            if "keys" in part:
                found = {key for source in part["from"] for key in keys_made_by(source)}
                require_described(title, found - {*part.get("elsewhere", ())}, part["keys"])
                yield table(["Key", "Meaning"], ((f"`{k}`", v) for k, v in part["keys"].items()))
    yield table(["Counter", "Meaning"], ((f"`{name}`", c.meaning) for name, c in COUNTERS.items()))


def keys_made_by(source: str) -> Iterable[str]:
    """List a constant's items, a dataclass's fields, or the keys of a function's outer dicts."""
    module, _, name = source.partition(":")
    made: Any = reduce(getattr, name.split("."), import_module(f"leaklab.{module}"))
    if dataclasses.is_dataclass(made):
        return [field.name for field in dataclasses.fields(made)]
    if not callable(made):
        return list(made)
    tree = ast.parse(textwrap.dedent(inspect.getsource(made)))
    dicts = [node for node in ast.walk(tree) if isinstance(node, ast.Dict)]
    values = (
        value for one in dicts for key, value in zip(one.keys, one.values, strict=True) if key
    )
    inner = {node for value in values for node in ast.walk(value)}
    keys = (key for one in dicts if one not in inner for key in one.keys)
    return [str(key.value) for key in keys if isinstance(key, ast.Constant)]


def glossary_page() -> Iterator[str]:
    yield "# Glossary\n\n[Experiments](../concepts/experiments.md) explains these terms at length."
    yield table(["Term", "Meaning"], GLOSSARY.items())


def main() -> None:
    pages = {"commands": commands_page, "case-file": case_page, "json": json_page}
    texts = {
        HERE / f"{name}.md": "\n\n".join([NOTICE, *(part.strip() for part in page())])
        for name, page in (pages | {"glossary": glossary_page}).items()
    }
    texts[HERE.with_name("case.schema.json")] = json.dumps(Case.model_json_schema(), indent=1)
    for path, text in texts.items():
        if "--check" not in sys.argv:
            path.write_text(f"{text}\n", encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != f"{text}\n":
            sys.exit(f"{path}: is out of date. Run `make docs`.")


if __name__ == "__main__":
    main()
