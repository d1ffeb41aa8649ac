import pytest

from repro_runner.builds import ALLOWED_PACKAGES
from tests.report.material import CODE, fenced, read

MODULES = {"pillow": "PIL", "pyyaml": "yaml", "scikit-image": "skimage", "scikit-learn": "sklearn"}


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("from towers import Tower\nTower()", ""),
        ("from towers.nets import build_net\nbuild_net()", ""),
        ("import towers\ntowers.run()", "`towers.py` is attached."),
        ("import sys\nsys.path.append('..')\nimport towers\ntowers.run()", ""),
    ],
)
def test_the_reporters_own_module_is_asked_for_and_never_installed(code, words):
    spec = read(words + fenced(CODE + code))
    assert (spec.missing, spec.packages) == (["the module towers"], [])


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import towers\ntowers.run()", ""),
        ("from towers import rotate\nrotate(x)", ""),
        ("from towers import Tower\nTower()", "Run `pip install towers` first."),
        ("from towers import Tower\nTower()", "[pip3] towers==1.2"),
        ("from towers import Tower\nTower()", "It fails in /venv/site-packages/towers/core.py."),
    ],
)
def test_any_other_module_is_a_package(code, words):
    spec = read(words + fenced(CODE + code))
    assert (spec.missing, spec.packages) == ([], ["towers"])


@pytest.mark.parametrize("package", sorted(ALLOWED_PACKAGES))
def test_a_package_that_the_runner_installs_is_never_the_reporters(package):
    module = "cv2" if package.startswith("opencv") else MODULES.get(package, package.replace("-", "_"))
    assert read(fenced(f"{CODE}from {module} import Thing\nThing(x)")).missing == []


def test_the_last_value_of_a_session_has_a_name():
    spec = read(fenced(">>> torch.ones(2, device='mps')\ntensor([1., 1.])\n>>> _.sum()\ntensor(0.)"))
    assert spec.runnable
