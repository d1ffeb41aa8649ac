import math
from collections import Counter
from itertools import pairwise

import pytest

from repro_runner.searches.boundary import find_boundary
from tests.searches.histories import clean_history, messy_history, nightly

OUTCOMES = {"x": "shows", ".": "clear", "!": "other_failure", "-": "not_run", "?": "unsure"}


def last(versions, run, **options):
    return list(find_boundary(versions, run, **options))[-1]


def search(builds, **options):
    return last(builds, builds.get, **options)


def releases(picture):
    return {f"2.{minor}.0": OUTCOMES[mark] for minor, mark in enumerate(picture)}


def nightlies(minor, picture):
    return {nightly(minor, 40 * minor + day): OUTCOMES[mark] for day, mark in enumerate(picture)}


@pytest.mark.parametrize(
    ("picture", "change", "before", "after"),
    [
        ("xxxx....", "fixed", "2.3.0", "2.4.0"),
        (".xxxxxxx", "regressed", "2.0.0", "2.1.0"),
        ("x!-?xx..", "fixed", "2.5.0", "2.6.0"),
        ("!!!!!.xxxxxx--", "regressed", "2.5.0", "2.6.0"),
        ("xx!!x!!!..", "fixed", "2.4.0", "2.8.0"),
        ("!!x!!.!!", "fixed", "2.2.0", "2.5.0"),
        ("xxxxx", "none", None, None),
        ("!....", "none", None, None),
    ],
)
def test_the_boundary_is_the_closest_pair_of_working_builds_that_differ(picture, change, before, after):
    found = search(releases(picture))
    assert (found.change, found.before, found.after, found.confirmed) == (change, before, after, True)


@pytest.mark.parametrize("picture", ["", "x", "!!!!", "!x!"])
def test_with_under_two_working_builds_nothing_is_confirmed(picture):
    found = search(releases(picture))
    assert (found.change, found.confirmed, found.finished) == ("none", False, True)


def test_both_ends_come_first_then_releases_then_nightlies():
    builds = releases("xxx..") | nightlies(2, "xxxx") | nightlies(3, "xxx....") | nightlies(4, "....")
    order = []
    found = last(builds, lambda version: order.append(version) or builds[version])
    order = list(dict.fromkeys(order))
    assert set(order[:2]) == {"2.0.0", "2.4.0"}
    assert order == sorted(order, key=lambda version: "dev" in version)
    assert (found.before, found.after, found.releases) == (nightly(3, 122), nightly(3, 123), ("2.2.0", "2.3.0"))


def test_broken_builds_at_the_boundary_are_named_as_a_range():
    assert search(releases("xx!-..")).unresolved == ["2.2.0", "2.3.0"]


def test_a_long_broken_span_is_not_tried_build_by_build():
    found = search(releases("xx" + "!" * 200 + ".."))
    assert (found.before, found.after, len(found.unresolved)) == ("2.1.0", "2.202.0", 200)
    assert len(found.tried) < 25


@pytest.mark.parametrize("reported", ["2.3.0", "2.3.0+cpu", "2.3.0.dev20240101", "2.3.1"])
def test_a_bug_that_came_and_went_is_found_from_the_reporters_version(reported):
    found = search(releases("...x....."), reported=reported)
    assert (found.change, found.before, found.after) == ("fixed", "2.3.0", "2.4.0")


def test_a_bug_that_only_ever_was_in_nightlies_is_found():
    found = search(releases("...") | nightlies(2, "...xxxx..."), reported=nightly(2, 84))
    assert (found.change, found.before, found.after) == ("fixed", nightly(2, 86), nightly(2, 87))


def test_a_fix_that_missed_the_branch_cut_is_found_among_that_releases_own_nightlies():
    found = search(releases("xx.") | nightlies(1, "xxxxxx...") | nightlies(2, "........"))
    assert (found.before, found.after, found.releases) == (nightly(1, 45), nightly(1, 46), ("2.1.0", "2.2.0"))


@pytest.mark.parametrize("fixed_in", ["2.1.0", "2.1.1"])
def test_a_backported_fix_is_found_among_the_next_series_nightlies(fixed_in):
    found = search(releases("xx.") | {fixed_in: "clear"} | nightlies(1, "xxxx") | nightlies(2, "xxxxx..."))
    assert (found.before, found.after, found.releases[1]) == (nightly(2, 84), nightly(2, 85), fixed_in)


def test_a_fix_older_than_every_nightly_is_bounded_by_releases():
    found = search(releases("xx..") | nightlies(4, "....."))
    assert (found.before, found.after) == ("2.1.0", "2.2.0")


@pytest.mark.parametrize("liar", range(16))
def test_one_false_outcome_of_any_build_does_not_move_the_boundary(liar):
    builds = releases("xxxxxxxxxx......")
    lie = {f"2.{liar}.0": "clear" if liar < 10 else "shows"}
    found = last(builds, lambda version: lie.pop(version, builds[version]))
    assert (found.before, found.after, found.confirmed) == ("2.9.0", "2.10.0", True)


def test_a_bug_too_rare_to_confirm_gives_the_whole_range_and_says_so():
    builds, runs = releases("xxxx...."), Counter()

    def run(version):
        runs[version] += 1
        return builds[version] if runs[version] <= 2 else "clear"

    found = last(builds, run)
    assert (found.before, found.after, found.confirmed, found.finished) == ("2.0.0", "2.7.0", False, True)


@pytest.mark.parametrize(("significance", "retests"), [(0.01, [3, 4]), (0.2, [1, 1])])
def test_the_significance_sets_how_often_the_boundary_is_retested(significance, retests):
    builds, runs = releases("xxx...."), []
    last(builds, lambda version: runs.append(version) or builds[version], significance=significance)
    assert Counter(runs) - Counter(builds.keys()) == dict(zip(["2.2.0", "2.3.0"], retests, strict=True))


def test_a_search_out_of_budget_gives_a_true_range_that_is_not_confirmed():
    builds = releases("x" * 21 + "." * 40)
    found = next(found for found in find_boundary(builds, builds.get) if len(found.tried) == 4)
    assert (found.before, found.after, len(found.tried)) == ("2.15.0", "2.30.0", 4)
    assert not found.confirmed and not found.finished


def test_every_answer_on_the_way_brackets_the_change():
    for history in (clean_history(seed, branches=True) for seed in range(50)):
        answers = list(find_boundary(history.changed, history.run))
        assert all(history.is_right(found) for found in answers[2:])


def test_three_broken_nightlies_anywhere_among_28_cost_at_most_12_builds():
    for fix in range(1, 28):
        for start in range(25):
            picture = "x" * fix + "." * (28 - fix)
            builds = {"2.7.0": "shows"} | nightlies(8, picture[:start] + "!!!" + picture[start + 3 :])
            working = [version for version, outcome in builds.items() if outcome != "other_failure"]
            found = search(builds, significance=0.2)
            assert [(a, b) for a, b in pairwise(working) if builds[a] != builds[b]] == [(found.before, found.after)]
            assert len(found.tried) <= 12


def test_a_clean_history_takes_at_most_four_builds_more_than_a_binary_search():
    for history in map(clean_history, range(500)):
        found = last(history.changed, history.run, significance=0.2)
        assert history.is_narrowest(found)
        assert len(found.tried) <= math.ceil(math.log2(len(history.changed))) + 4


@pytest.mark.long
def test_of_500_flaky_and_broken_histories_under_1_percent_are_wrong_and_90_percent_narrowest():
    answers = [(history, last(history.changed, history.run)) for history in map(messy_history, range(500))]
    assert sum(not history.is_right(found) for history, found in answers) < 5
    assert sum(history.is_narrowest(found) for history, found in answers) >= 450
