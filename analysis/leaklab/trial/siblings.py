"""The files that a script needs from its own folder."""

import ast
from contextlib import suppress
from pathlib import Path


def siblings_of(script: Path) -> list[Path]:
    """The script, and each module or package beside it that is imported from it, however far on."""
    found, pending = {script}, [script]
    while pending:
        for name in _imports(pending.pop()):
            module, package = script.parent / f"{name}.py", script.parent / name
            files = [module] if module.is_file() else []
            if (package / "__init__.py").is_file():
                files = [p for p in package.rglob("*") if p.is_file() and p.suffix != ".pyc"]
            pending += [path for path in files if path not in found and path.suffix == ".py"]
            found.update(files)
    return sorted(found)


def _imports(path: Path) -> set[str]:
    names: set[str] = set()
    with suppress(SyntaxError, ValueError):  # it may be written for a newer Python than ours
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names}
