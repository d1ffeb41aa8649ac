"""The reporter's torch, macOS, chip and Python: from collect_env, or else from what they wrote."""

import re

from triagebot.report.blocks.document import Document
from triagebot.report.prose.wording import any_of, clause_around, sentences, tone
from triagebot.report.spec import Reported

_VERSION = (
    r"(?P<value>[12]\.\d{1,2}(?:\.\d{1,2})?(?:(?:a|b|rc)\d{1,2})?(?:\.?(?:dev|post)\d{1,8})?"
    r"(?:\+[A-Za-z0-9]{1,40}(?:\.[A-Za-z0-9]{1,20}){0,3})?)(?!\.?\d)"
)
_FULL_VERSION = rf"(?<![\w.])v?(?=[12]\.\d{{1,2}}\.\d){_VERSION}"
_GAP = r"[\s*`'\":=|(_\uff1a-]{0,30}"
_CHIP = r"(?<![A-Za-z0-9_./-])(?P<value>M[1-9](?:[ -]?(?:Pro|Max|Ultra))?)(?![A-Za-z0-9_]|\.\w| ?=)"
_NAMES = "Monterey|Ventura|Sonoma|Sequoia|Tahoe|Big Sur"
_TORCH_WORDS = "versions?|tested|nightly|stable|build|is|ver\\.?|v|版本是?"

_COLLECT_ENV = {
    "torch": [rf"PyTorch version: {_VERSION}", rf"\[(?:pip3?|conda)\] (?:py)?torch(?:==| {{1,40}}){_VERSION}"],
    "macos": [r"\bOS: macOS (?P<value>(?!10\.16)\d\d(?:\.\d{1,2}){0,2})"],
    "chip": [rf"CPU:\s{{1,6}}Apple {_CHIP}", r"CPU:\s{1,6}(?P<value>Intel\(R\).{1,60})"],
    "python": [r"Python version: (?P<value>3\.\d{1,2}(?:\.\d{1,2})?)"],
}
_WRITTEN = {
    "torch": any_of(rf"(?<![A-Za-z0-9_-])(?:py)?torch(?:{_GAP}(?:{_TORCH_WORDS})){{0,3}}{_GAP}{_VERSION}"),
    "macos": any_of(
        rf"(?:mac ?os(?: ?x)?|os ?x|ProductVersion|{_NAMES})(?:{_GAP}(?:version|{_NAMES})){{0,2}}{_GAP}"
        r"(?P<value>(?:1[1-5]|2[6-9])(?:\.\d{1,2}){0,2})(?!\d)"
    ),
    "chip": any_of(_CHIP),
    "python": any_of(rf"python(?:{_GAP}version)?{_GAP}(?P<value>3\.\d{{1,2}}(?:\.\d{{1,2}})?)"),
}
_SECTION = any_of(r"^(?:#{1,6} |\*\*)[^\w\n]{0,4}(?:versions?|environment|system|setup)\b.{0,30}$")
_EXAMPLE = re.compile(r"\(e\.g\.[^)]{0,30}\)")  # left over from an issue template
_ALONE = re.compile(rf"^[ *`v-]{{0,9}}{_VERSION}", re.MULTILINE)
_PRINTED = re.compile(
    rf"^(?:#|Out\[\d+\]:|.{{0,40}}__version__\)? {{0,9}}#)?[ '\"]{{0,3}}{_FULL_VERSION}", re.MULTILINE
)
_UNNAMED = any_of(rf"\b(?:on|in|with|since|using|to|of|nightly|versi[oó]n|versão)\W{{1,3}}{_FULL_VERSION}")
# Only torch's own versions look like this, so they need no name beside them.
_UNRELEASED = re.compile(rf"(?<![\w.])(?=[12]\.\d{{1,2}}\.\d(?:a0\+git|\.dev20\d{{6}})){_VERSION}")
_AFTER_WORDS = any_of(
    rf"\b(?:(?:py)?torch|stable|nightly|latest)\b(?:(?!numpy|torch|python)[^\d\n]){{1,40}}{_FULL_VERSION}"
)
_INTEL = any_of(r"\b(?:intel|amd|radeon)\b")


def read_versions(title: str, documents: list[Document]) -> tuple[Reported, dict[str, str]]:
    """What was found, and where."""
    values, sources = {}, {}
    for field in _COLLECT_ENV:
        readings = ((_collected(field, each) or _written(field, title, each), each) for each in documents[:20])
        for (value, place), document in ((found, each) for found, each in readings if found):
            values[field], sources[f"reported.{field}"] = _named(field, value), f"{document.name}, {place}"
            break
    return Reported(**values), sources


def runs_elsewhere(document: Document) -> bool:
    """Whether collect_env was run, and never on a Mac."""
    systems = re.findall(r"^OS: (\w+)", document.text, re.MULTILINE)
    return bool(systems) and not any(system.lower().startswith(("mac", "darwin", "osx")) for system in systems)


def _collected(field: str, document: Document) -> tuple[str, str] | None:
    """Of several machines' listings, the Mac's."""
    listings = re.split(r"(?=PyTorch version: )", document.text)[1:]
    listing = next((each for each in listings if "OS: macOS" in each), document.text)
    found = next(filter(None, (re.search(pattern, listing) for pattern in _COLLECT_ENV[field])), None)
    return (found["value"], "collect_env") if found else None


def _written(field: str, title: str, document: Document) -> tuple[str, str] | None:
    pattern, heading = _WRITTEN[field], _SECTION.search(document.text)
    section = _EXAMPLE.sub("", document.text[heading.end() :][:5000]) if heading else ""
    said = [*document.sentences, *sentences(title)]
    if field == "chip" and "(x86_64)" in section and any(map(_INTEL.search, said)):
        return None  # on an Intel Mac, "M1" is someone else's
    if values := [found["value"] for found in pattern.finditer(section)]:
        return _fullest(values), "its versions"
    if field == "torch":
        return _torch_elsewhere(section, said, document.text)
    if values := _current(pattern, said) or [found["value"] for each in said if (found := pattern.search(each))]:
        return _fullest(values), "a sentence"
    found = re.search(rf"Apple {_CHIP}", document.text) if field == "chip" else pattern.search(document.text)
    return (found["value"], "a block") if found else None


def _torch_elsewhere(section: str, said: list[str], text: str) -> tuple[str, str] | None:
    if alone := _ALONE.search(section) or _AFTER_WORDS.search(section) or _UNRELEASED.search(section):
        return alone["value"], "its versions"
    if printed := "__version__" in text and _PRINTED.search(text):
        return printed["value"], "the pasted output"
    if values := _current(_WRITTEN["torch"], said) or _current(_UNNAMED, said) or _current(_UNRELEASED, said):
        return _fullest(values), "a sentence"
    in_block = None if any(map(_WRITTEN["torch"].search, said)) else _WRITTEN["torch"].search(text)
    return (in_block["value"], "a block") if in_block else None


def _current(pattern: re.Pattern[str], said: list[str]) -> list[str]:
    """Without the version in "it worked on 2.4", which the reporter has left behind."""
    named = [(found["value"], sentence) for sentence in said for found in list(pattern.finditer(sentence))[:5]]
    return [value for value, sentence in named if tone(clause_around(sentence, value)) != "works"]


def _fullest(values: list[str]) -> str:
    """The first, or a later one that says the same more exactly: "M1" and then "M1 Max"."""
    first = values[0].lower()
    return max(
        (each for each in values if re.fullmatch(rf"{re.escape(first)}(?:(?<!\.\d\.\d)[ .a-z-].*)?", each.lower())),
        key=len,
    )


def _named(field: str, value: str) -> str:
    if field != "chip" or value.startswith("Intel"):
        return value.strip()
    return f"Apple {value[:2].upper()} {value[2:].strip(' -').capitalize()}".strip()
