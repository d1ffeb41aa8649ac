import pytest

from triagebot.app.commands.syntax import find_command

LINK = "https://github.com/pytorch/pytorch/issues/1#issuecomment-22"


def found(body):
    command = find_command(body, bot_names=("mps-repro",))
    return command and str(command)


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("/repro", "/repro"),
        ("  /REPRO   nightly \r\nThanks!", "/repro nightly"),
        ("This looks fixed.\n/repro nightly", "/repro nightly"),
        ("> It leaks\n\n/repro `2.6.0`", "/repro 2.6.0"),
        ("```\n/repro cancel\n```\n/repro mute\n/repro help", "/repro mute"),
        (f"/repro from {LINK}", f"/repro from {LINK}"),
        (f"/repro from <{LINK}>", f"/repro from {LINK}"),
        (f"/repro from [this one]({LINK})", f"/repro from {LINK}"),
        ("<blockquote>\n\nquoted\n\n</blockquote>\n\n/repro", "/repro"),
    ],
)
def test_the_first_line_that_starts_with_repro_is_the_command(body, command):
    assert found(body) == command


@pytest.mark.parametrize(
    "body",
    [
        "",
        "> /repro",
        "> quoted\n/repro",
        "- /repro",
        "`/repro`",
        "`code\n/repro\n`",
        "```\n/repro\n```",
        "~~~\n/repro",
        "    /repro",
        "<!--\n/repro\n-->",
        "<pre>\n\n/repro\n\n</pre>",
        "<blockquote>\n\n/repro\n\n</blockquote>",
        "See <code>\n/repro</code>",
        "You could try /repro here.",
        "/repro.py line 3",
        "/repro/run.sh",
        "/rebase",
    ],
)
def test_quotes_code_and_passing_words_are_no_commands(body):
    assert found(body) is None


def test_swapped_letters_are_a_mistyped_command():
    assert find_command("/rerpo nightly").mistyped and not find_command("/repro nightly").mistyped


@pytest.mark.parametrize(
    "body",
    [
        "@mps-repro is this fixed?",
        "Hey @MPS-Repro, does it still happen on main?",
        "@mps-repro[bot] please check whether the nightly has the fix",
        "Has this been fixed? @mps-repro",
        "@mps-repro\ncan you verify that this is fixed",
    ],
)
def test_asking_the_bot_whether_it_is_fixed_means_repro_nightly(body):
    assert found(body) == "/repro nightly"


@pytest.mark.parametrize(
    "body",
    [
        "Is this fixed?",
        "@someone is this fixed?",
        "@mps-repro-team is this fixed?",
        "Thanks @mps-repro, this is fixed.",
        "@mps-repro says it is fixed.\n\n@reporter could you check?",
        "> @mps-repro is this fixed?",
        "Ask `hey @mps-repro is this fixed?`",
    ],
)
def test_other_mentions_are_no_commands(body):
    assert found(body) is None
