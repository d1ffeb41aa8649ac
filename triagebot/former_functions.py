"""Functions of the first release that only other programs still call. `former_names.py` leads here."""

import re

import httpx

from repro_runner.contract import Symptom
from triagebot.cli.searches import search_commands
from triagebot.github.connection import TIMEOUT_SECONDS
from triagebot.github.tokens import token_in_environment
from triagebot.report.blocks.transcript import session_start
from triagebot.report.prose import cues
from triagebot.settings import Settings

_commands = {command.__name__: command for command in search_commands()}
bisect, sweep, minimize, test = (_commands[kind] for kind in ("bisect", "sweep", "minimize", "test"))


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.MULTILINE)


def says(text: str, symptom: Symptom) -> bool:
    return symptom in cues.named_in(text) + cues.hinted_in(text)


def warns_of_system_hang(said: list[str]) -> bool:
    return any(map(cues.SYSTEM_HANG.search, said))


def is_transcript(lines: list[str]) -> bool:
    return session_start(lines) is not None


def github_client() -> httpx.Client:
    token = token_in_environment()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    address = Settings.load().github_api_url
    return httpx.Client(base_url=address, headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=True)
