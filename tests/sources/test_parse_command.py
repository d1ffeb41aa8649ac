import json
import subprocess
import sys

from tests.report.material import CODE, REPORTS, fenced


def triagebot_parse(*arguments, stdin=""):
    command = [sys.executable, "-c", "from triagebot.cli.main import main; main()", "parse", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


def test_json_is_all_that_stdout_holds():
    done = triagebot_parse(REPORTS / "leak-sdpa-float32-argv.md", "--json")
    spec = json.loads(done.stdout)
    assert (spec["symptom"], spec["arguments"], spec["reported"]["chip"]) == ("leak", ["float32"], "Apple M4 Max")


def test_the_summary_shows_a_strangers_text_as_text():
    edited = {"title": "[bold]a[/] \x1b[2J \x9b \u202e", "code": CODE, "symptom": "hang"}
    stdout = triagebot_parse("-", stdin=json.dumps(edited)).stdout
    assert r"[bold]a[/] \x1b[2J \x9b \u202e" in stdout
    assert CODE in stdout


def test_the_summary_says_what_is_missing():
    stdout = triagebot_parse("-", stdin="# Wrong on MPS\n" + fenced("net(x.to('mps'))")).stdout
    assert "the definition of net, x" in stdout


def test_bad_input_is_one_line_and_a_failing_status(tmp_path):
    done = triagebot_parse(tmp_path / "absent.md", "--json")
    assert (done.returncode != 0, done.stdout, len(done.stderr.splitlines())) == (True, "", 1)
