"""The reporter's torch, macOS, chip and Python: from collect_env, or else from what they wrote."""

import re

from triagebot.report.blocks.document import Document
from triagebot.report.patterns import pattern, phrase
from triagebot.report.prose.wording import clause_around, sentences, tone
from triagebot.report.spec import Reported

_MOST_DOCUMENTS = 20
_LONGEST_SECTION = 5000
_VERSION = (
    r"(?P<value>[12]\.\d{1,2}(?:\.\d{1,2})?(?:(?:a|b|rc)\d{1,2})?(?:\.?(?:dev|post)\d{1,8})?"
    r"(?:\+[A-Za-z0-9]{1,40}(?:\.[A-Za-z0-9]{1,20}){0,3})?)(?!\.?\d)"
)
_FULL_VERSION = rf"(?<![\w.])v?(?=[12]\.\d{{1,2}}\.\d){_VERSION}"
_GAP = r"[\s*`'\":=|(_\uff1a-]{0,30}"
_NAMES = "Monterey|Ventura|Sonoma|Sequoia|Tahoe|Big Sur"
_TORCH_WORDS = r"versions?|tested|nightly|stable|build|is|ver\.?|v|版本是?"

# Each reads collect_env's line as well as a person's words.
_NAMED = {
    "torch": phrase(
        rf"(?<![A-Za-z0-9_-])(?:py)?torch(?:{_GAP}(?:{_TORCH_WORDS})){{0,3}}{_GAP}{_VERSION}",
        "**PyTorch**: 2.9.0.dev20250801",
        "pytorch-lightning 2.1.0",
    ),
    "macos": phrase(
        rf"(?:mac ?os(?: ?x)?|os ?x|ProductVersion|{_NAMES})(?:{_GAP}(?:version|{_NAMES})){{0,2}}{_GAP}"
        r"(?P<value>(?:1[1-5]|2[6-9])(?:\.\d{1,2}){0,2})(?!\d)",
        "macOS Sonoma 14.5",
        "macOS-10.16-x86_64",
    ),
    "chip": phrase(
        r"(?:(?<=CPU:\n)|(?<=CPU: )(?=Intel)|(?<![A-Za-z0-9_./-])(?=M))"
        r"(?P<value>Intel\(R\).{1,60}|M[1-9](?:[ -]?(?:Pro|Max|Ultra))?(?![A-Za-z0-9_]|\.\w| ?=))",
        "an m1 max",
        "m1 = torch.ones(2)",
    ),
    "python": phrase(
        rf"python(?:{_GAP}version)?{_GAP}(?P<value>3\.\d{{1,2}}(?:\.\d{{1,2}})?)", "Python 3.11.9", "python3 a.py"
    ),
}
VERSIONS_HEADING = phrase(
    r"^(?:#{1,6} |\*\*)[^\w\n]{0,4}(?:versions?|environment|system|setup)\b.{0,30}$", "### Versions", "Versions differ"
)
# A version with no name before it is torch's where it opens a line, or where the words before it say so.
_ALONE = pattern(
    rf"(?m)^(?:#|Out\[\d+\]:|.{{0,40}}__version__\)? {{0,9}}#)?[ *`'\"v-]{{0,9}}{_VERSION}(?![\w.])",
    "'2.1.0'",
    "numpy 1.26.4",
)
_AFTER_WORDS = phrase(
    rf"\b(?:(?:on|in|with|since|using|to|of)\W{{1,3}}|(?:(?:py)?torch|stable|nightly|latest|versi[oó]n)(?![\w-])"
    rf"(?:(?!numpy|torch|python)[^\d\n]){{1,40}}){_FULL_VERSION}",
    "broken since 2.5.0",
    "off by 2.5",
)
_RELEASE = pattern(r"(?<![\d.=])[12]\.\d{1,2}(?:\.\d)?(?!\d)", "On v2.4.1:", "p=1.5")
_NAMED_RELEASE = phrase(
    r"(?:\b(?:on|in|with|torch|pytorch|version|release|and) |^|\bv|\()([12]\.\d{1,2}(?:\.\d)?)|\b([12]\.\d{1,2}\.\d)",
    "On 2.6:",
    "with a factor of 1.5",
)
_AN_OLDER_ONE = phrase(
    r"\b(?:previous|last|older|earlier|stable) (?:release|version)|\bbefore (?:\w+ )?upgrad",
    "Before I upgraded:",
    "My version:",
)
_AND_LATER = phrase(
    r"\bsince\b|\band (?:on )?(?:nightly|main|later|newer)", "On 2.6 and later:", "Unlike nightly, 2.6:"
)


def read_versions(title: str, documents: list[Document]) -> tuple[Reported, dict[str, str]]:
    """Read the reporter's machine, and where each of its fields was found."""
    values, sources = {}, {}
    for field in _NAMED:
        for document in documents[:_MOST_DOCUMENTS]:
            value, place = _read(field, title, document)
            if value:
                values[field] = _chip_name(value) if field == "chip" else value
                sources[f"reported.{field}"] = f"{document.name}, {place}"
                break
    return Reported(**values), sources


def runs_elsewhere(document: Document) -> bool:
    """Say whether collect_env was run, and never on a Mac."""
    systems = re.findall(r"(?m)^OS: (\w+)", document.text)
    return bool(systems) and not any(system.lower().startswith(("mac", "darwin", "osx")) for system in systems)


def _read(field: str, title: str, document: Document) -> tuple[str | None, str]:
    """Read one field from the most exact place that has it, and name that place."""
    named, section = _NAMED[field], _versions_section(document.text)
    said = [*document.sentences, *sentences(title)]
    if values := _values(named, section):
        return _fullest(values), "its versions"
    if field == "torch":
        if values := _values(_ALONE, section) or _values(_AFTER_WORDS, section):
            return values[0], "its versions"
        printed = _values(_ALONE, document.text) if "__version__" in document.text else []
        if full_versions := [value for value in printed if value.count(".") >= 2]:
            return full_versions[0], "the pasted output"
        if values := _current(named, said) or _current(_AFTER_WORDS, said):
            return _fullest(values), "a sentence"
        if any(map(named.search, said)):
            return None, ""
    if values := _current(named, said) or _values(named, "\n".join(said)):
        return _fullest(values), "a sentence"
    values = _values(named, document.text)
    if field == "chip":  # in code, `m1` is a variable
        values = [value for value in values[:20] if f"Apple {value}" in document.text]
    return next(iter(values), None), "a block"


def _versions_section(text: str) -> str:
    """Return the output of collect_env, the Mac's if there are several, and what stands under the heading."""
    listings = [f"PyTorch version: {rest}" for rest in text.split("PyTorch version: ")[1:]]
    listings.sort(key=lambda listing: "OS: macOS" not in listing)
    parts = listings[:1]
    heading = VERSIONS_HEADING.search(text)
    if heading:
        parts.append(text[heading.end() :])
    section = "\n".join(part[:_LONGEST_SECTION] for part in parts)
    return re.sub(r"\(e\.g\.[^)]{0,30}\)", "", section)  # left over from an issue template


def _values(version: re.Pattern[str], text: str) -> list[str]:
    return [found["value"].strip() for found in version.finditer(text)]


def _current(version: re.Pattern[str], said: list[str]) -> list[str]:
    """List the versions in the sentences, without those left behind, as in "it worked on 2.4" or "from 2.4 to 2.6"."""
    current = []
    for sentence in said:
        for value in _values(version, sentence)[:5]:
            before, _, after = sentence.lower().partition(value.lower())
            is_upgraded_from = "from" in before.split()[-3:] and "to" in after.split()[:3]
            if not is_upgraded_from and tone(clause_around(sentence, value)) != "works":
                current.append(value)
    return current


def _fullest(values: list[str]) -> str:
    """Choose the first value, or a later one that says it more exactly, as "2.5.1" does for "2.5"."""
    first = values[0].lower()
    if first.count(".") >= 2:
        return values[0]
    fuller = [value for value in values if value.lower().startswith((f"{first} ", f"{first}."))]
    return max([values[0], *fuller], key=len)


def _chip_name(value: str) -> str:
    if value.startswith("Intel"):
        return value
    return f"Apple {value[:2].upper()} {value[2:].strip(' -').capitalize()}".strip()


def release_in(text: str) -> tuple[int, ...]:
    """Find the first number that could be a release of torch. It is empty if there is none."""
    found = _RELEASE.search(text)
    return tuple(map(int, found[0].split("."))) if found else ()


def may_be_an_older_release(lead: str, sentences: list[str], torch: str | None) -> bool:
    """Say whether these words may bring in a run on a release before the reporter's own, which is `torch`."""
    if _AND_LATER.search(lead):
        return False
    newest = max((release_in("".join(groups)) for groups in _NAMED_RELEASE.findall(lead)), default=())
    if not newest:
        return bool(_AN_OLDER_ONE.search(lead))
    if torch:
        return newest < release_in(torch)[: len(newest)]
    return "same" in lead.lower() or any("nightly" in sentence.lower() for sentence in sentences)
