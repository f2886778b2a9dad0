"""Write a ranking of a script's arms as one HTML file, or as Markdown."""

import shlex
from dataclasses import replace

from leaklab.masking import masked_argv
from leaklab.ranking.run import RankedScript
from leaklab.report.charts.library import inline_library
from leaklab.report.markdown import text as markdown
from leaklab.report.pages import templates
from leaklab.report.ranking import RankingView
from leaklab.scripts.pages import source_for_a_page
from leaklab.scrub import public
from leaklab.tables.samples import samples_of
from leaklab.verdict.model import ArmRuns


def view_of(result: RankedScript) -> RankingView:
    """Return the ranking with all that its table and its chart need."""
    arms = {name: samples_of(arm.runs) for name, arm in ArmRuns.by_name(result.runs).items()}
    shared = _shared(result)
    described = {
        name: ", ".join(word for word in words if word not in (name, *shared))
        for name, words in result.names.items()
    }
    metric = replace(result.script.metric, is_timed=True)
    return RankingView(result.script.name, result.ranking, metric, arms, described)


def _shared(result: RankedScript) -> list[str]:
    first, *others = result.names.values()
    return [word for word in first if all(word in words for words in others)]


def _about_all(result: RankedScript) -> str:
    shared = _shared(result)
    return f"All arms have {', '.join(shared)}." if shared else ""


def ranking_page(result: RankedScript) -> str:
    """Return the HTML of a ranking."""
    script, view = result.script, view_of(result)
    paths = dict.fromkeys(script.reproduction_of(name).script for name in script.arms)
    page = templates().get_template("ranked-script.html")
    return page.render(
        view=view,
        about_all=_about_all(result),
        logs=result.logs,
        record=result.runs[0].record if result.runs else None,
        sources={path: source_for_a_page(path) for path in paths if path and path.is_file()},
        command=public(shlex.join(masked_argv(script.reproduction.arguments))),
        library=inline_library() if view.curves else "",
    )


def ranking_comment(result: RankedScript) -> str:
    """Return the Markdown of a ranking."""
    view = view_of(result)
    notes = [f"{result.script.name}.", _about_all(result)]
    records = [run.record for run in result.runs]
    return markdown.document(view.headline, markdown.ranking_lines(view), notes, records)
