"""A search's finding to Markdown."""

from repro_runner.records.result import Result
from triagebot.comment import MAX_COMMENT_CHARACTERS, comment_environment
from triagebot.comment.searches import wording
from triagebot.comment.searches.definition import Found, build_rows, counted, definition_of
from triagebot.comment.searches.links import CommitLookups, CommitsTouching, MainCommit, no_lookup
from triagebot.comment.searches.sweep import point_rows
from triagebot.comment.text import inert
from triagebot.comment.words.rows import machine_name, row_of
from triagebot.report.spec import ReproSpec


def render_finding(
    spec: ReproSpec,
    result: Result,
    *,
    main_commit: MainCommit = no_lookup,
    commits_touching: CommitsTouching = no_lookup,
) -> str:
    """The comment for a search, finished or not. Tables and code are left out if it would be too long with them.

    A bisection names its commits only if it is given the two functions of `triagebot.sources.commits`.
    """
    environment, helpers = (
        comment_environment(),
        {"counted": counted, "build_rows": build_rows, "point_rows": point_rows, "row_of": row_of},
    )
    finding, lookups = result.finding, CommitLookups(main_commit, commits_touching)
    template = environment.get_template(f"comments/{finding.kind if finding else 'finding'}.md.j2", globals=helpers)
    values = {
        "result": result,
        "finding": finding,
        "found": finding and Found(finding, result, spec, lookups),
        "search": finding and definition_of(finding.kind),
        "sentences": wording.sentences(result, inert.code),
        "machine": machine_name(result.machine, inert.code),
    }
    comment = template.render(values, is_brief=False)
    if len(comment) <= MAX_COMMENT_CHARACTERS:
        return comment
    return template.render(values, is_brief=True)
