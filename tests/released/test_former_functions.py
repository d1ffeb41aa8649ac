import pytest
from triagebot.cli.bisect import bisect

from triagebot import BadInput
from triagebot.report import cues, transcript, wording
from triagebot.sources import issues


def test_the_parsers_former_functions_answer_as_they_did():
    assert (cues.says("a memory leak", "leak"), cues.says("there is no leak", "leak")) == (True, False)
    assert (transcript.is_transcript([">>> x = 1"]), transcript.is_transcript(["x = 1"])) == (True, False)
    assert wording.any_of("^a", "b").findall("A\nab") == ["A", "a", "b"]


def test_the_former_client_has_the_token_and_the_address(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    monkeypatch.setenv("TRIAGEBOT_GITHUB_API_URL", "http://127.0.0.1:1")
    with issues.github_client() as client:
        assert (client.headers["Authorization"], client.base_url.port) == ("Bearer secret", 1)


def test_a_search_command_can_still_be_called_with_its_flags(tmp_path):

    with pytest.raises(BadInput, match="nowhere"):
        bisect(str(tmp_path / "nowhere.md"), build=["stable", "nightly"], budget=5, as_json=True)
