"""What must be visible for a path to lead, inside a sandbox, where it leads outside."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

MAX_LINKS = 40  # as in the kernel


@dataclass(frozen=True)
class VisiblePaths:
    targets: list[Path]
    """Real files and folders, none inside another."""
    links: list[Path]
    """The symbolic links on the way to them that lie outside all of them."""


def view_of(paths: Iterable[Path]) -> VisiblePaths:
    existing = [path.absolute() for path in dict.fromkeys(paths) if path.exists()]
    real = {path.resolve() for path in existing}
    links = {link for path in existing for link in _links_on_the_way(path)}
    return VisiblePaths(
        targets=sorted(path for path in real if real.isdisjoint(path.parents)),
        links=sorted(link for link in links if real.isdisjoint(link.parents)),
    )


def _links_on_the_way(path: Path) -> list[Path]:
    links: list[Path] = []
    here, pending = Path("/"), list(reversed(path.parts))
    while pending and len(links) < MAX_LINKS:
        part = pending.pop()
        step = here.parent if part == ".." else here / part
        if step.is_symlink():
            links.append(step)
            pending.extend(reversed(step.readlink().parts))
        else:
            here = step
    return links
