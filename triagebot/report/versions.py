"""The reporter's torch, macOS, chip and Python: from collect_env, or else from what they wrote."""

import re
from collections.abc import Iterator

from triagebot.report.document import Document
from triagebot.report.spec import Reported
from triagebot.report.wording import clause_around, sentences, tone

_VERSION = r"(?P<value>[12]\.\d{1,2}(?:\.\d{1,2})?(?:(?:a|b|rc)\d{1,2})?(?:\.?(?:dev|post)\d{1,8})?(?:\+\w{1,40}(?:\.\w{1,20}){0,3})?)(?!\.?\d)"
_FULL_VERSION = rf"(?<![\w.])(?=[12]\.\d{{1,2}}\.\d){_VERSION}"
_GAP = r"[\s*`'\":=|(_-]{0,30}"
_CHIP = r"(?<![A-Za-z0-9_./])(?P<value>M[1-9](?:[ -]?(?:Pro|Max|Ultra))?)(?![A-Za-z0-9_])"
_NAMES = "Monterey|Ventura|Sonoma|Sequoia|Tahoe|Big Sur"

_COLLECT_ENV = {
    "torch": [rf"PyTorch version: {_VERSION}", rf"\[(?:pip3?|conda)\] (?:py)?torch(?:==| {{1,40}}){_VERSION}"],
    "macos": [r"\bOS: macOS (?P<value>(?!10\.16)\d\d(?:\.\d{1,2}){0,2})"],
    "chip": [rf"CPU:\s{{1,6}}Apple {_CHIP}", r"CPU:\s{1,6}(?P<value>Intel\(R\).{1,60})"],
    "python": [r"Python version: (?P<value>3\.\d{1,2}(?:\.\d{1,2})?)"],
}
_WRITTEN = {
    "torch": rf"(?<![A-Za-z0-9_-])(?:py)?torch(?:{_GAP}(?:versions?|tested|nightly|stable|build|is|ver\.?|v|版本[：是]?)){{0,3}}{_GAP}{_VERSION}",
    "macos": rf"(?:mac ?os(?: ?x)?|osx|{_NAMES})(?:{_GAP}(?:version|{_NAMES})){{0,2}}{_GAP}(?P<value>(?:1[1-5]|2[6-9])(?:\.\d{{1,2}}){{0,2}})(?!\d)",
    "chip": _CHIP,
    "python": rf"python(?:{_GAP}version)?{_GAP}(?P<value>3\.\d{{1,2}}(?:\.\d{{1,2}})?)",
}
_SECTION = re.compile(r"^(?:#{1,6} |\*\*)[^\w\n]{0,4}(?:versions?|environment|system|setup)\b.{0,30}$", re.I | re.M)


def read_versions(title: str, documents: list[Document]) -> tuple[Reported, dict[str, str]]:
    """What was found, and where."""
    values, sources = dict[str, str](), {}
    for document in documents:
        for field, value, place in _candidates(title, document):
            if field not in values:
                values[field], sources[f"reported.{field}"] = value, f"{document.name}, {place}"
    return Reported(**values), sources


def runs_elsewhere(document: Document) -> bool:
    """Whether collect_env was run, and never on a Mac."""
    systems = re.findall(r"^OS: (\w+)", document.text, re.MULTILINE)
    return bool(systems) and not any(system.lower().startswith(("mac", "darwin", "osx")) for system in systems)


def _candidates(title: str, document: Document) -> Iterator[tuple[str, str, str]]:
    environments = re.split(r"(?=PyTorch version: )", document.text)
    environment = next(
        (each for each in environments if "OS: macOS" in each and "PyTorch version" in each), document.text
    )
    for field, patterns in _COLLECT_ENV.items():
        for pattern in patterns:
            if found := re.search(pattern, environment):
                yield field, _named(field, found["value"]), "collect_env"
                break
        else:
            is_intel = (
                field == "chip"
                and re.search(r"macOS \S{1,10} \(x86_64\)", environment)
                and re.search(r"(?i)\b(?:intel|amd|radeon)\b", title + document.prose)
            )
            if not is_intel and (written := _written(field, title, document)):
                yield field, _named(field, written[0]), written[1]


def _written(field: str, title: str, document: Document) -> tuple[str, str] | None:
    pattern = re.compile(_WRITTEN[field], re.IGNORECASE)
    heading = _SECTION.search(document.text)
    section = document.text[heading.end() :][:5000] if heading else ""
    if values := [found["value"] for found in pattern.finditer(section)]:
        return _fullest(values), "its versions"
    if field == "torch" and (bare := re.search(rf"^[\s*`v-]{{0,9}}{_VERSION}", section, re.MULTILINE)):
        return bare["value"], "its versions"
    if field == "torch" and (printed := _printed_version(document)):
        return printed, "the pasted output"
    said = [
        (found["value"], each)
        for each in [*document.sentences, *sentences(title)]
        for found in list(pattern.finditer(each))[:5]
    ]
    # "It worked on 2.4" names a version that the reporter has left behind.
    values = [value for value, sentence in said if tone(clause_around(sentence, value)) != "works"]
    if values := values or [value for value, _ in said if field != "torch"]:
        return _fullest(values), "a sentence"
    found = pattern.search(document.text) if field != "chip" else re.search(rf"Apple {_CHIP}", document.text)
    return (found["value"], "a block") if found and not said else None


def _printed_version(document: Document) -> str | None:
    if "__version__" not in document.text:
        return None
    printed = re.search(
        rf"^(?:#|Out\[\d+\]:|.{{0,40}}__version__\)? *#)?[ '\"]{{0,3}}{_FULL_VERSION}", document.text, re.MULTILINE
    )
    return printed["value"] if printed else None


def _fullest(values: list[str]) -> str:
    """The first, or a later one that says the same more exactly: "M1" and then "M1 Max"."""
    return max((value for value in values if value.lower().startswith(values[0].lower())), key=len)


def _named(field: str, value: str) -> str:
    if field != "chip" or value.startswith("Intel"):
        return value.strip()
    return f"Apple {value[:2].upper()} {value[2:].strip(' -').capitalize()}".strip()
