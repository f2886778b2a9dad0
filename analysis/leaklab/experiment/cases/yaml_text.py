"""Explain where YAML reads a line otherwise than its writer meant."""

import re

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import ScalarNode

_PASTED = {
    "^```": "this is a Markdown fence. Remove it, and the one at the end.",
    "^ *\t": "it is indented with a tab. Use spaces.",
    "(^ *|:)\xa0": "it has a no-break space, as in text from a web page. Type a plain space.",
}
_VALUE = r"^ *(?:- +)?(?:[\w-]+: +|- +)"
_MEANINGS = {
    r"\[[^]]*\] *[^\s#,\]}]": "starts with [, which opens a list",
    r"\{[^}]*\} *[^\s#,\]}]": "starts with {, which opens a mapping",
    r"\*": "starts with *, which refers to an anchor",
    r"!\S*[^\w\s]": "starts with !, which begins a tag",
    r"[`@%]": "starts with a character that is reserved",
    r"[|>][-+\d]*( +[^\s#]|[^\s\d+-])": "starts with a character that opens a block",
    r"""("[^"]*"|'[^']*') *[^\s#,:\]}']""": "goes on after its closing quote",
    r"[-?] (?<=: ..)": "starts with a character that opens an item",
    r"[^\s\[{'\"][^#]*:( |$)": "has ': ' in it, which makes a key",
}
# Those whose value is text as a person writes it.
_PROSE = (
    *("title", "library", "summary", "description", "notes", "retired", "not_run", "extras"),
    *("without_gpu_note", "label", "meaning", "explanation", "match", "client"),
)


def syntax_fault(text: str, error: MarkedYAMLError) -> str:
    """Return a syntax error's line and cause. The parser often stops one line too late."""
    number = error.problem_mark.line + 1 if error.problem_mark else 0
    lines = list(enumerate(text.splitlines()[:number], 1))
    for at, line in lines[-2:]:
        for pattern, cause in _PASTED.items():
            if re.search(pattern, line):
                return f":{at}: not valid YAML: {cause}"
    for at, line in lines[-1:]:
        if start := re.match(_VALUE, line):
            value = line[start.end() :].rstrip()
            for pattern, meaning in _MEANINGS.items():
                if re.compile(pattern).match(line, start.end()):
                    return f":{at}: not valid YAML: its text {meaning}. {_quoting(value)}"
    return (
        f"{f':{number}' if number else ''}: not valid YAML: {error.problem}. "
        "Check the indentation, and quote text that has ': ' in it."
    )


def lost_text(text: str, node: ScalarNode, key: tuple[str | int, ...], after: int) -> str:
    """Return a warning if YAML has dropped a part of the value, or else nothing.

    Its key ends at the index `after`.
    """
    if not any(part in _PROSE for part in key[-2:]):
        return ""
    start, end = node.start_mark.index, node.end_mark.index
    if after and not node.value:  # its marks lie wherever the next token does
        start = end = text.find(":", after) + 1
    written, rest = text[start:end], text[end:].partition("\n")[0].rstrip()
    whole = " ".join(f"{written}{rest}".split())
    first = written.split()[0] if written.strip() else ""
    if first.startswith("!") and first != "!!str":
        return f"YAML takes {first!r} for a tag, and drops it. {_quoting(whole)}"
    if first.startswith("&") and f"*{first[1:]}" not in text:
        return f"YAML takes {first!r} for an anchor, and drops it. {_quoting(whole)}"
    if not node.style and re.match(r"\s*#(\S| *\d)", rest):
        return f"YAML takes {rest.strip()!r} for a comment, and drops it. {_quoting(whole)}"
    return ""


def _quoting(value: str) -> str:
    quoted = value.replace("'", "''")
    return f"Quote it: '{quoted}'" if len(value) <= 120 else "Quote it."
