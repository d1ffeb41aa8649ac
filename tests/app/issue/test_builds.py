import time

from tests.app.material import NIGHTLY, Mac
from triagebot.app.issue.builds import Builds
from triagebot.app.issue.config import RepositoryConfig
from triagebot.jobs import make_job
from triagebot.report.spec import Reported, ReproSpec
from triagebot.store.tables import Execution, Run

SPEC = ReproSpec(symptom="leak", runnable=True, code="pass", reported=Reported(torch="2.5.1"))
DAY = 24 * 3600


def earlier_run(mac=None, days_ago=1, **fields):
    job = make_job(SPEC)
    execution = Execution(job=job, result=(mac or Mac()).result(job))
    return Run(created_at=time.time() - days_ago * DAY, executions=[execution], **fields)


def for_nightly(*history):
    return [build.version for build in Builds(SPEC, RepositoryConfig(), []).with_baseline(["nightly"], history)]


def test_the_baseline_comes_from_the_latest_run_that_showed_the_bug():
    healthy = Mac()
    healthy.have_everywhere("clear")
    assert for_nightly(earlier_run(healthy), earlier_run()) == [NIGHTLY, "nightly"]


def test_a_release_stands_in_for_a_nightly_that_has_left_the_index():
    assert for_nightly(earlier_run(days_ago=70)) == ["2.6.0", "nightly"]


def test_a_retracted_run_gives_no_baseline():
    assert for_nightly(earlier_run(retracted_by="maintainer")) == ["2.5.1", "nightly"]


def test_a_version_that_a_runner_made_up_is_not_asked_for():
    mac = Mac()
    mac.channels = {"stable": "mine=/bin/sh", "nightly": "99!1.0"}
    assert for_nightly(earlier_run(mac)) == ["2.5.1", "nightly"]


def test_the_operators_builds_give_the_names_their_meaning():
    builds = Builds(SPEC, RepositoryConfig(builds=["nightly", "2.4.1"]), ["stable=/a/python", "nightly=/b/python"])
    assert [build.python or build.version for build in builds.defaults()] == ["/b/python", "2.4.1"]


def test_a_default_of_reported_is_dropped_for_a_report_that_names_no_version():
    builds = Builds(ReproSpec(), RepositoryConfig(builds=["reported", "nightly"]), [])
    assert [build.name for build in builds.defaults()] == ["nightly"]
