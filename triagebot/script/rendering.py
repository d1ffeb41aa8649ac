"""Renders the templates of `templates/scripts`, and keeps a stranger's text inert in them."""

from triagebot.templating import template_environment


def render(template: str, **values: object) -> str:
    environment = template_environment()
    environment.filters.update(literal=repr, program_literal=program_literal, comment_line=comment_line)
    return environment.get_template(f"scripts/{template}.py.j2").render(**values)


def program_literal(code: str) -> str:
    """A string literal that shows the code as written where it can, and always evaluates to exactly the code."""
    if code.endswith("\n") and all(character in "\n\t" or character.isprintable() for character in code):
        for quotes in ("'''", '"""'):
            if quotes not in code:
                # The slice drops the line break that lets the code start on a line of its own.
                return f"r{quotes}\n{code}{quotes}[1:]"
    return "(\n" + "".join(f"    {line!r}\n" for line in code.splitlines(keepends=True) or [""]) + ")"


def comment_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)[:300].strip()
