"""The gauge pauses an application, so that its variables can be weighed."""

import threading
import time

from repro_runner.probe.application.gauge import Gauge
from repro_runner.probe.backends import CPU
from repro_runner.probe.journal import Journal


def test_a_pause_waits_for_the_call_under_way_and_holds_only_working_threads(tmp_path):
    gauge, has_begun, calls = Gauge(CPU, Journal(tmp_path)), threading.Event(), []
    gauge._is_compiling = bool

    def backward():
        has_begun.set()
        time.sleep(0.2)
        calls.append("backward")

    def work():
        gauge.working_threads.add(threading.get_ident())
        gauge._run_call(backward, (), {})
        gauge._run_call(lambda: calls.append("step"), (), {})

    application = threading.Thread(target=work)
    application.start()
    has_begun.wait()
    gauge.pause()
    gauge._run_call(lambda: calls.append("load data"), (), {})
    while_paused = list(calls)
    gauge.resume()
    application.join()
    assert (while_paused, calls) == (["backward", "load data"], ["backward", "load data", "step"])
