import threading

import httpx

from triagebot.github import right_of_way
from triagebot.github.connection import Connection, Contact, Token


def test_a_write_that_nobody_waits_for_comes_after_the_answer_to_a_command(monkeypatch):
    monkeypatch.setattr(right_of_way, "_LONGEST_GIVING_WAY_SECONDS", 60)
    written, right = [], right_of_way.RightOfWay()
    transport = httpx.MockTransport(lambda request: written.append(request.url.path) or httpx.Response(201, json={}))
    with httpx.Client(transport=transport) as http:
        connection = Connection("http://127.0.0.1", lambda: Token("", float("inf")), http, 0, Contact(), right)
        verdict = threading.Thread(target=connection.send, args=("POST", "/verdict", {}))
        with right.held():
            verdict.start()
            verdict.join(0.2)
            connection.send("POST", "/answer", {})
        verdict.join()
    assert written == ["/answer", "/verdict"]
