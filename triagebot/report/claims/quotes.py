"""The passages of a report in which the runner looks up what a run did.

The parser does not have to understand them. It only keeps what describes the bug apart from what describes a healthy
run.
"""

import itertools

from repro_runner.judge.output.output_lines import items_of
from triagebot.report.blocks.sessions import is_shell
from triagebot.report.blocks.snippet import Snippet
from triagebot.report.claims.expectations import from_healthy_machines, healthy_outputs
from triagebot.report.patterns import pattern, phrase
from triagebot.report.prose.cues import is_of_a_healthy_machine
from triagebot.report.prose.wording import CONTRAST, names_another_device, tone, with_headings
from triagebot.report.python.lines import EXCEPTION, TRACEBACK, traceback_end
from triagebot.report.python.source import Source
from triagebot.report.repro.page import MARKS_AN_ERROR
from triagebot.report.repro.program import Program

MOST_CHARACTERS = 2000  # a Job has to stay small
_LONGEST_PASSAGE = 800

# Words inside these are torch's, as in "Expected a tensor, but got None".
_VERBATIM = pattern(r"`[^`]*+`|\"[^\"]*+\"|(?:Error|Warning): .*+", "TypeError: expected 3", "I expected 3")
_NEW_PART = phrase(
    r";|[,(#] ?(?=should|expect)|\b(?:but|while|whereas|however|although|instead of|rather than)\b",
    "3, but 4",
    "3 and 4",
)
_OF_A_HEALTHY_RUN = phrase(
    r"\b(?:should|ought|expect\w*|supposed|suppose to|would|must|(?:is|are) fine"
    r"|instead of|rather than|correct\w*|rightly|proper\w*|works?|worked"
    r"|(?:I|we)(?: really)? (?:want|wish|suggest|propose)|(?:I|we)'d|desired"
    r"|ideal\w*|prefer\w*|better than|please (?:raise|throw)"
    r"|work.?around|used to|previous\w*|earlier|older|no longer|numpy|scipy|jax|tensorflow|cuda|eager)\b",
    "it should give 3",
    "it gives 3",
)
_DENIED = phrase(
    r"n't|\b(?:not|never|no better|incorrect\w*|wrong\w*|worse|bad|broken|garbage|nonsense)\b",
    "an older release gave 3, which is no better",
    "it should be 3",
)
_STATES_A_VALUE = phrase(
    r"\[|tensor\(|(?:\b(?:be|is|are|was|were|g[eo]ts?|g[ai]ves?|(?:return|print|produce|yield|output|equal|expect)\w*"
    r"|comes?|has|results?|instead of|rather than)|:| =|->)(?: (?:all|exactly|about|also|just|still|close to|to|out))?"
    r"\W{1,4}(?:\w+=)?(?:\d|nan|inf|true|false|none|torch\.)"
    r"|(?:\d|true|false)\W{1,3}(?:as |is )?(?:expected|desired|correct)",
    "it should be 0",
    "it works with 2 workers",
)
_EXIT_0 = phrase(
    r"(?:print\((?P<before>.{1,200})\)\s{1,40}(?:sys\.|raise system)?)?"
    r"(?:exits?|status)\W{1,3}(?:with |code |status )*0\b(?P<after>[^,;.\n\d]{0,100})",
    "It exits with 0 if the bug shows",
    "It exits with 10",
)


def passages(said: list[str], program: Program, torch: str | None) -> list[str]:
    """Collect the pasted output, then the comments in the code, then the words in `said`, as far as they fit."""
    is_on_mps = any(step.beside_mps for step in program.steps)
    texts = [_without_frames(snippet.printed) for snippet in _outputs(program, torch, of_the_whole_page=bool(said))]
    for text in _words(said, program) if said else []:
        parts = [part for part in _sorted_parts(text)[0] if not is_of_a_healthy_machine(CONTRAST.split(part)[0], said)]
        texts += [part for part in parts if not (is_on_mps and names_another_device(_VERBATIM.sub("", part)))]
    return as_many_as_fit(texts)


def healthy_passages(said: list[str], program: Program) -> list[str]:
    """Collect the words about a healthy run that could hold a value, such as "it should be 0"."""
    parts = [part for text in _words(said, program) for part in _sorted_parts(text)[1]]
    stating = filter(_STATES_A_VALUE.search, parts)
    return as_many_as_fit([part for part in stating if items_of(part) and not _DENIED.search(part)])


def _words(said: list[str], program: Program) -> list[str]:
    """List the comments in the code, and then the sentences."""
    comments = [line.partition("#")[2].strip() for line in program.code.text.split("\n") if "#" in line]
    sentences = [each for each in with_headings(said) if not each.startswith("#")]
    return [text[:_LONGEST_PASSAGE] for text in [*_joined_tensors(comments[:300]), *sentences]]


def as_many_as_fit(texts: list[str]) -> list[str]:
    kept, room = [], MOST_CHARACTERS
    for text in texts:
        passage = text.strip()[:_LONGEST_PASSAGE]
        if passage and len(passage) <= room:
            kept.append(passage)
            room -= len(passage)
    return kept


def marked_statement(source: Source) -> str | None:
    """Find the first statement that a comment beside or above it says raises an error, as `# error` does."""
    lines = source.text.split("\n")
    for node, _ in source.remarks:
        above = lines[node.lineno - 2].strip() if node.lineno > 1 else ""
        for line in (lines[(node.end_lineno or node.lineno) - 1], above if above.startswith("#") else ""):
            mark = MARKS_AN_ERROR.search(line[:_LONGEST_PASSAGE])
            if mark and not _OF_A_HEALTHY_RUN.search(_VERBATIM.sub("", line[mark.start() : _LONGEST_PASSAGE])):
                return lines[node.lineno - 1].partition("#")[0].strip()
    return None


def exits_with_0_on_the_bug(said: list[str], source: Source) -> bool:
    """Say whether the words or the code give status 0 as the sign of the bug, against the convention."""
    if source.identifiers.isdisjoint({"exit", "systemexit"}):
        return False
    for found in _EXIT_0.finditer("\n".join([*said, source.text])):
        words = f"{found['before'] or ''} {found['after']}".lower()
        if ("bug" in words or "reproduc" in words) and tone(words) == "fails":
            return True
    return False


def _outputs(program: Program, torch: str | None, of_the_whole_page: bool) -> list[Snippet]:
    assert program.chain, "a program that runs has one"
    page = program.chain.page
    own = [snippet for step in program.steps for snippet in [step.snippet, *step.outputs]]
    if of_the_whole_page:  # people also paste the error first, and the code after it
        own += itertools.takewhile(lambda snippet: not snippet.is_code, page.snippets)
    healthy = healthy_outputs(program.chain, torch) + from_healthy_machines(program.chain)
    healthy += [each for step in program.steps for each in step.outputs if step.is_aside(each)]
    pasted = [each for each in own[:50] if not each.block.inline and not each.block.is_under_versions]
    return [each for each in pasted if each not in healthy]


def _without_frames(output: str) -> str:
    lines, index = output.split("\n"), 0
    kept: list[str] = []
    while index < len(lines):
        if TRACEBACK.match(lines[index]):
            index = traceback_end(lines, index)
            kept += filter(EXCEPTION.match, lines[index - 1 : index])
            continue
        if lines[index].strip("- ") and not is_shell(lines[index]):
            kept.append(lines[index].strip()[:300])
        index += 1
    return "\n".join(kept)


def _joined_tensors(comments: list[str]) -> list[str]:
    joined: list[str] = []
    for comment in comments:
        if joined and joined[-1].count("[") > joined[-1].count("]"):
            joined[-1] = f"{joined[-1]} {comment}"[:_LONGEST_PASSAGE]
        else:
            joined.append(comment)
    return joined


def _sorted_parts(sentence: str) -> tuple[list[str], list[str]]:
    """Split "it gives A, but should give B" into its parts about the bug, and those about a healthy run."""
    own_words = _VERBATIM.sub(lambda found: "_" * len(found[0]), sentence)
    starts = [0, *(found.start() for found in _NEW_PART.finditer(own_words)), len(sentence)]
    runs, healthy = [""], []
    for start, end in itertools.pairwise(starts):
        if _OF_A_HEALTHY_RUN.search(own_words[start:end]):
            runs.append("")
            healthy.append(sentence[start:end])
        else:
            runs[-1] += sentence[start:end]
    return runs, healthy
