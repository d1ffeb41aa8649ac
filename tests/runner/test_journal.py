from repro_runner.probe.journal import UNDER_WAY_FILE, Journal


def test_what_is_under_way_stays_on_file_when_an_earlier_call_of_another_thread_returns(tmp_path):
    journal = Journal(tmp_path)
    calls = [journal.under_way(number=number) for number in range(3)]
    for call in calls:
        call.__enter__()
    calls[1].__exit__(None, None, None)
    assert (tmp_path / UNDER_WAY_FILE).read_text().splitlines() == ['{"number": 0}', '{"number": 2}']
