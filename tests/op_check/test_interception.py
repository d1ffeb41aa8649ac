import threading

import torch

from repro_runner.probe.interception import in_every_thread, intercepting_ops


def ops_of(work):
    names = []

    def note(op, args, kwargs):
        names.append(op._schema.name)
        return op(*args, **kwargs)

    with in_every_thread(lambda: intercepting_ops(note)):
        work()
    return names


def test_the_op_hook_follows_a_thread_that_the_program_starts():
    x, start = torch.ones(2), threading.Thread.start
    thread = threading.Thread(target=x.sin)
    assert ops_of(lambda: (x.cos(), thread.start(), thread.join())) == ["aten::cos", "aten::sin"]
    assert threading.Thread.start is start


def test_inference_mode_shows_the_same_ops():
    x = torch.ones(2)
    assert ops_of(torch.inference_mode()(x.argsort)) == ops_of(x.argsort) == ["aten::sort"]
