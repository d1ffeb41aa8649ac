"""Which branches a loop has to reach before its level curve counts."""

import ast
import textwrap
from collections import UserList

import pytest

from repro_runner.probe.memory.marking import Marking
from repro_runner.probe.memory.watcher import lists_cases

SET_UP = """
model, x, ema, buffer, waited, started = Net(), torch.ones(3), None, [], 0, time.time()
def evaluate():
    return model(x).item()
def megabytes(size):
    return size / 2**20
"""
SCHEDULE, SETS_THE_RATE = "def factor(it):\n", "group['lr'] = args.lr * factor(step)"


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ("if step >= 2000:\n    x = 0.9 * x + 0.1", {"once"}),
        ("if step == 2000:\n    ema = x.clone()\nif ema is not None:\n    ema.lerp_(x, 0.1)", {"once"}),
        ("if step % 500 == 0:\n    print(evaluate())", {"recurring"}),
        ("due = not step % 500\nif due:\n    evaluate()", {"recurring"}),
        ("waited += 1\nif waited > 500:\n    waited = 0\n    evaluate()", {"recurring"}),
        ("buffer.append(1)\nif len(buffer) > 500:\n    evaluate()", {"once"}),
        ("if time.time() - started > 600:\n    evaluate()", {"recurring"}),
        ("for batch in range(500):\n    model(x)\nevaluate()", {"recurring"}),
        ("if model(x).isnan():\n    model.reset()", {"other"}),
        ("if step % 500 == 0:\n    print(step, x.mean().item(), megabytes(step))", set()),
        (
            "if step % 500 == 0:\n    gc.collect()\n    buffer.append(psutil.Process().memory_info().rss / 1e6)",
            {"frees"},
        ),
        ("try:\n    x = next(batches)\nexcept StopIteration:\n    evaluate()", {"recurring"}),
        ("try:\n    x = next(batches)\nexcept StopIteration:\n    batches = iter(loader)", set()),
        ("used = torch.mps.driver_allocated_memory()\nif used > 1e9:\n    evaluate()", set()),
        ("if step > 500:\n    break", set()),
        ("step > 2000 and evaluate()", {"once"}),
        ("step % 500 or evaluate()", {"recurring"}),
        ("is_warm = step > 2000\nx = F.dropout(x, training=is_warm)", {"once"}),
        ("x = [torch.relu, torch.tanh][step // 2000](x)", {"once"}),
        ("for _ in range(step // 2000):\n    evaluate()", {"once"}),
        ("made = [model(x) for _ in range(3) if step > 2000]", {"once"}),
        ("is_late, epoch = step > 2000, step // 500\nprint(is_late, epoch)", set()),
        ("x = model(x[step % 50_000]) > step", set()),
        ("layers[int(step / 2000)].forward(x)", {"once"}),
        ("def timed(call, *given):\n    return call(*given)\ntimed(model, x, step > 2000)", {"once"}),
        ("end = step + 8\nif end > 9000:\n    end = 9000\nmodel(x[step:end])", set()),
        ("def log(step):\n    print(step)\nmodel(x[step])\nif step % 9000 == 0:\n    log(step)", set()),
        ("def sizes():\n    yield 8 if step < 2000 else 16\nfor size in sizes():\n    torch.ones(size)", {"once"}),
        ("def is_ready(self):\n    return step > 2000\nif agent.is_ready():\n    evaluate()", {"once"}),
        ("model(x, 1 if step < 2000 else 2)", {"once"}),
        ("criterion = first if step < 2000 else second\ncriterion(x)", {"once"}),
        ("if step % 2000 == 0:\n    size *= 2\ntorch.ones(size)", {"recurring"}),
        ("def size():\n    if step < 2000:\n        return 8\n    return 16\ntorch.ones(size())", {"once"}),
        ("rate = 0.1 * 0.5 ** (step // 2000)\nx = x - rate * x", set()),
        ("rate = 0.1\nif step == 2000:\n    rate *= decay\nx = x - rate * x", set()),
        ("rate = 0.1 if step < 2000 else 200 / step\nx = x - rate * x", {"once"}),
        ("if step > 2000:\n    group['lr'] *= 0.999", {"once"}),
        (f"{SCHEDULE}    if it < 9000:\n        return 1.0\n    return 9000 / it\n{SETS_THE_RATE}", {"once"}),
        (f"{SCHEDULE}    if it < 9000:\n        return it / 9000\n    return 9000 / it\n{SETS_THE_RATE}", set()),
        ("group['lr'] = 0.1 if step < 2000 else 0.01 if step < 9000 else 0.001", set()),
        ("if step > 2000:\n    print(waited / step)\ngroup['lr'] = 0.1", set()),
        ("lr = 0.1\nif step >= 2000:\n    lr *= 0.1\ngroup['lr'] = lr", set()),
        ("lr = 1 / step\nif step >= 2000:\n    lr = lr * 0.1\ngroup['lr'] = lr", set()),
        ("group['lr'] = 0.1 if step < 2000 else 0.5 ** (step // 2000)", set()),
        ("is_late = step > 2000\nif is_late:\n    group.update(lr=200 / step)", {"once"}),
        ("group['lr'] = 0.1 * min(1.0, 2000 / step)", {"once"}),
        ("group['lr'] = rates[step]", {"once"}),
        ("def decay():\n    group['lr'] *= 0.999\nif step > 2000:\n    decay()", {"once"}),
        ("done = step / 9000\nif done < 0.5:\n    lr = 1.0\nelse:\n    lr = 1 - done\ngroup['lr'] = lr", {"once"}),
        ("p = 0.0\nif step >= 2000:\n    p = 0.1\nx = F.dropout(x, p)", {"once"}),
        ("match step % 9000:\n    case 5:\n        evaluate()", {"recurring"}),
        ("at += 4\nif at > 9000:\n    at = 0\nmodel(x[at])", set()),
        ("def train(is_last):\n    print(is_last)\n    return model(x)\ntrain(step == 99_999).backward()", set()),
        ("args = parser.parse_args()\nis_warm = step > args.warm_up\nif is_warm:\n    evaluate()", {"once"}),
        ("class Config:\n    start = 9\nconfig = Config()\nmodel(x, step > config.start)", {"once"}),
        ("def push(self):\n    pass\nreplay.push()\nif len(replay) > 2000:\n    evaluate()", {"once"}),
        ("held = min(held + 1, 9000)\nif held > 2000:\n    evaluate()", {"once"}),
    ],
)
def test_only_branches_that_work_are_followed(body, kinds):
    tree = ast.parse(f"{SET_UP}for step in range(100_000):\n    model(x)\n{textwrap.indent(body, '    ')}\n")
    assert {arm.kind for arm in Marking(tree).branches.arms.values()} == kinds


@pytest.mark.parametrize(("compiled", "kinds"), [("model", {"once"}), ("train", set())])
def test_only_what_a_compiler_traces_is_left_without_hooks(compiled, kinds):
    code = f"""
        def train(step):
            if step > 4000:
                evaluate()
        {compiled} = torch.compile({compiled})
        for step in range(100_000):
            train(step)
    """
    assert {arm.kind for arm in Marking(ast.parse(SET_UP + textwrap.dedent(code))).branches.arms.values()} == kinds


class ProgressBar(UserList):
    iterable = range(3)


STEPS = "for _ in range(100_000):\n    model(x)"


@pytest.mark.parametrize(
    ("header", "items", "body", "are_cases"),
    [
        ("dtype in dtypes", [1, 2], STEPS, True),
        ("n, dtype in enumerate(dtypes)", enumerate([]), STEPS, True),
        ("dtype, n in itertools.product(dtypes, (8, 64))", iter([]), STEPS, True),
        ("dim in range(3)", range(3), "for _ in range(100_000):\n    x.sum(dim=dim)", True),
        ("epoch in range(3)", range(3), STEPS, False),
        ("epoch in tqdm(range(3))", ProgressBar([0, 1, 2]), STEPS, False),
        ("n, batch in enumerate(loader)", enumerate([]), STEPS, False),
        ("x in batches", [1, 2], "for layer in layers:\n    x = layer(x)\nx.sum().backward()", False),
    ],
)
def test_a_loop_over_cases_is_told_from_one_over_epochs(header, items, body, are_cases):
    code = f"{SET_UP}dtypes = [torch.half, torch.float]\nfor {header}:\n{textwrap.indent(body, '    ')}\n"
    assert lists_cases(Marking(ast.parse(code)).habits[0], items) is are_cases
