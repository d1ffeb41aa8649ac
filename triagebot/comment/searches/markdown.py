"""A search's finding to Markdown."""

from repro_runner.contract import Result
from repro_runner.program.standalone import standalone
from triagebot.comment import MARKS, MAX_COMMENT_CHARACTERS
from triagebot.comment.searches import wording
from triagebot.comment.searches.links import MainCommit, compare_link, no_lookup
from triagebot.comment.searches.plots import plots_of
from triagebot.comment.text import inert
from triagebot.comment.words.rows import OUTCOMES, row_of
from triagebot.comment.words.wording import machine_name
from triagebot.report.spec import ReproSpec
from triagebot.templating import template_environment


def render_finding(spec: ReproSpec, result: Result, *, main_commit: MainCommit = no_lookup) -> str:
    """The comment for a search, finished or not. Tables and code are left out if it would be too long with them.

    A bisection gets its compare link only with a `main_commit`, such as `triagebot.sources.commits.main_commit`.
    """
    environment = template_environment()
    environment.filters.update(
        code=inert.code, block=inert.block, standalone=lambda code: standalone(code, spec.arguments, spec.environment)
    )
    helpers = {"wording": wording, "row_of": row_of, "quote": inert.code, "marks": MARKS, "outcomes": OUTCOMES}
    name = result.finding.kind if result.finding else "finding"
    template = environment.get_template(f"comments/{name}.md.j2", globals=helpers)
    values = {
        "result": result,
        "finding": result.finding,
        "sentences": wording.sentences(result, inert.code),
        "machine": machine_name(result.machine, inert.code),
        "link": compare_link(result, main_commit),
        "plots": plots_of(result),
    }
    comment = template.render(values, is_brief=False)
    return comment if len(comment) <= MAX_COMMENT_CHARACTERS else template.render(values, is_brief=True)
