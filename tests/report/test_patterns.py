import pytest

import triagebot.report.reader  # noqa: F401 - importing the parser declares its rows
from triagebot.report.patterns import ROWS


@pytest.mark.parametrize("row", ROWS, ids=lambda row: ascii(row.example))
def test_a_pattern_is_found_in_its_example_and_not_in_its_counter_example(row):
    assert row.regex.search(row.example)
    assert not row.regex.search(row.counter_example)
