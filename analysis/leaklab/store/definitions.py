"""Turn a case into the form that results store."""

from pathlib import Path

from leaklab.experiment.cases.model import Case
from leaklab.masking import mask, masked_argv, remember
from leaklab.scrub import public


def public_definition(case: Case) -> Case:
    """Return it with no secret, path or address. Its secrets are remembered."""
    definition = case.model_dump()
    sections = (definition[name] for name in ("environments", "arms", "targets", "scales"))
    entries = [entry for section in sections for entry in section.values()]
    owners = (*definition["arms"].values(), *definition["environments"].values())
    builds = (owner.get(key) for owner in (definition, *owners) for key in ("build", "patch_build"))
    commands = [(definition, "command"), (definition, "arguments")]
    commands += [(build, "command") for build in builds if build]
    sampling = definition["sampling"] or {}
    load = [key for key in ("client", "request") if sampling.get(key)]
    for entry in entries:
        remember(entry["variables"])
    for argv in (*(owner[key] for owner, key in commands), [sampling[key] for key in load]):
        remember({}, argv)
    for entry in entries:
        variables = entry["variables"].items()
        entry["variables"] = {name: public(mask(value, name)) for name, value in variables}
        if entry.get("interpreter"):
            entry["interpreter"] = Path(entry["interpreter"]).name
    for owner, key in commands:
        owner[key] = [*map(public, masked_argv(owner[key]))]
    for key in load:
        sampling[key] = mask(sampling[key])
    return Case.model_validate(definition)
