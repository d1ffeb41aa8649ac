"""Sharing out a document among the programs in it, so that none is credited with what is said of another."""

from dataclasses import replace

from triagebot.report.blocks.document import Block
from triagebot.report.patterns import phrase
from triagebot.report.prose.subjects import words
from triagebot.report.repro.page import Page, Step

_OF_ALL = phrase(
    r"\b(?:both|either|each|all) (?:\w+ ){0,2}(?:fail|rais|crash|abort|give|end|case)",
    "Both fail with",
    "It fails with",
)


def share_out(page: Page, programs: list[list[Step]], main: int) -> list[Page]:
    """For each program, the page as if it held no other. `programs` are in the order of the page.

    A program gets its blocks, their outputs, and the sentences beside them. The program at index `main` also gets all
    that stands beside none.
    """
    if len(programs) == 1:
        return [page]
    blocks = [_blocks_of(steps) for steps in programs]
    outputs = [output.block for steps in programs for output in steps[-1].outputs]
    shared = [block for block in outputs if _OF_ALL.search(block.lead)]
    for own in blocks:
        own.update(shared)
    beside_one = set().union(*blocks)
    blocks[main] |= {block for block in page.document.blocks if block not in beside_one}
    sentences = _sentences_of_each(page, programs, blocks, main)
    return [_narrowed(page, own, said) for own, said in zip(blocks, sentences, strict=True)]


def _blocks_of(steps: list[Step]) -> set[Block]:
    return {snippet.block for step in steps for snippet in [step.snippet, *step.outputs]}


def _sentences_of_each(page: Page, programs: list[list[Step]], blocks: list[set[Block]], main: int) -> list[list[str]]:
    beside = [{sentence for block in own for sentence in [*block.before, *block.after]} for own in blocks]
    names = [{name for step in steps for name in step.operations} for steps in programs]
    shares: list[list[str]] = [[] for _ in programs]
    for sentence in page.document.sentences:
        owners = _named_in(sentence, names) or [index for index, said in enumerate(beside) if sentence in said]
        for index in owners or [main]:
            shares[index].append(sentence)
    return shares


def _named_in(sentence: str, names: list[set[str]]) -> list[int]:
    """The programs that call something which the sentence names, and which not all of them call."""
    telling = words(sentence) - set.intersection(*names)
    return [index for index, own in enumerate(names) if telling & own]


def _narrowed(page: Page, blocks: set[Block], sentences: list[str]) -> Page:
    own_blocks = [block for block in page.document.blocks if block in blocks]
    document = replace(page.document, blocks=own_blocks, prose="\n".join(sentences))
    return Page(document, [snippet for snippet in page.snippets if snippet.block in blocks], page.steps)
