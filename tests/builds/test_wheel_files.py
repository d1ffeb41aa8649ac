import hashlib
import io
import stat
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest
from packaging import tags

from repro_runner.builds import unpacking
from repro_runner.errors import BuildUnavailable
from repro_runner.records.requests import BuildRequest, WheelFile
from tests.standin.server import Reply, Server
from tests.standin.wheels import artifact_of, toy_artifact, toy_wheel, zipped

COMMIT, OTHER = "a1" * 20, "b2" * 20
NAME, WHEEL = toy_wheel(COMMIT)


@pytest.fixture
def link():
    """`link(data)` is a request for the artifact with those bytes. `link.calls` are the downloads."""
    replies = []

    def answer(call):
        request.calls.append(call)
        return replies[int(call.path[1:])]

    def request(data, status=200, **fields):
        replies.append(Reply(status, data))
        location = f"{server.url}/{len(replies) - 1}?signature=secret"
        fields = {"location": location, "sha256": hashlib.sha256(data).hexdigest(), "commit": COMMIT, **fields}
        return BuildRequest(name="head", wheel=WheelFile(**fields), position=1)

    request.calls = []
    with closing(Server(answer)) as server:
        yield request


def printed(build, program):
    return subprocess.run([build.python, "-c", program], capture_output=True, text=True, check=True).stdout.strip()


WITH_LOGS = zipped({"logs.zip": zipped({"build.log": ""}), "artifacts.zip": zipped({f"dist/{NAME}": WHEEL})})


@pytest.mark.parametrize("artifact", [WITH_LOGS, zipped({NAME: WHEEL})], ids=["nested", "flat"])
def test_an_artifact_is_fetched_once_and_kept_apart_from_released_builds(store, link, indexes, artifact):
    indexes.default.add("tqdm", "4.0")
    for packages in ([], [], ["tqdm"]):
        with store.provide(link(artifact), packages) as build:
            assert printed(build, "import torch; print(torch.__version__)") == build.version == "2.10.0a0+gita1a1a1a"
            assert (build.is_trusted, build.position) == (False, 1)
    assert (len(link.calls), store.cached()) == (1, [])


def test_another_artifact_of_the_same_commit_is_another_build(store, link):
    for answer in ("1", "2"):
        with store.provide(link(toy_artifact(COMMIT, f"return {answer}"))) as build:
            assert printed(build, "import torch; print(torch.op())") == answer


def test_a_file_that_was_rebuilt_is_installed_again(store, tmp_path):
    for answer in ("1", "22"):
        (tmp_path / NAME).write_bytes(toy_wheel(COMMIT, f"return {answer}")[1])
        with store.provide(BuildRequest(name="mine", wheel=WheelFile(location=str(tmp_path / NAME)))) as build:
            assert printed(build, "import torch; print(torch.op())") == answer


def test_the_python_is_the_one_in_the_wheels_tag(store, link):
    platform = next(iter(tags.platform_tags()))
    with (
        pytest.raises(BuildUnavailable, match=r"3\.15"),
        store.provide(link(toy_artifact(COMMIT, tag=f"cp315-cp315-{platform}"))),
    ):
        pass
    here = f"cp3{sys.version_info.minor}"
    with store.provide(link(toy_artifact(COMMIT, tag=f"{here}-{here}-{platform}"))) as build:
        assert printed(build, "import sys; print(sys.version_info.minor)") == str(sys.version_info.minor)


def test_nothing_of_the_wheel_runs_until_its_interpreter_is_started(store, link, indexes, tmp_path):
    indexes.default.add("tqdm", "4.0")
    mark = tmp_path / "it ran"
    code = f"import pathlib; pathlib.Path({str(mark)!r}).touch()\n"
    hooks = ("first.pth", "sitecustomize.py", "compileall.py", "torch/__init__.py", "torch-1.data/scripts/python")
    request = link(toy_artifact(COMMIT, files=dict.fromkeys(hooks, code)))
    for _ in ("installed", "cached"):
        with store.provide(request, ["tqdm"]) as build:
            assert not mark.exists()
    assert list(build.python.parents[1].glob("wheel/torch/__pycache__/__init__.*.pyc"))
    printed(build, "pass")
    assert mark.exists()


def test_its_metadata_only_picks_among_torchs_usual_dependencies(store, link, indexes):
    indexes.default.add("sympy", "1.0", "2.0")
    indexes.default.add("stranger", "1.0")
    requires = ["sympy==1.0", "stranger", f"filelock @ {indexes.nightly.url}/filelock-1-py3-none-any.whl", "(("]
    indexes.default.add("filelock", "3.0")
    with store.provide(link(toy_artifact(COMMIT, requires=requires))) as build:
        assert printed(build, "import sympy, filelock; print(sympy.__version__, filelock.__version__)") == "2.0 3.0"
    assert not indexes.nightly.requests and not any("stranger" in path for path in indexes.default.requests)


def test_a_package_that_depends_on_torch_brings_no_other_torch(store, link, indexes):
    indexes.default.add("torch", "2.6.0")
    indexes.default.add("accelerate", "1.0", requires=["torch>=2"])
    with store.provide(link(toy_artifact(COMMIT)), ["accelerate"]) as build:
        assert printed(build, "import accelerate, torch; print(torch.__version__)") == build.version


def test_a_pth_file_shows_the_sandbox_no_folder_but_an_installed_torch(store, link, tmp_path):
    private, library, with_torch = (tmp_path / name for name in ("home", "a/site-packages", "b/site-packages"))
    for folder in (private, library, with_torch):
        folder.mkdir(parents=True)
    for folder in (private, with_torch):
        (folder / "torch.py").touch()
    with store.provide(link(toy_artifact(COMMIT, files={"a.pth": f"{private}\n{library}\n{with_torch}\n"}))) as build:
        assert {private, library, with_torch} & set(build.read_paths) == {with_torch}


def with_member(name, *, mode=0o644, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO(WHEEL)
    member = zipfile.ZipInfo(name)
    member.external_attr, member.compress_type = mode << 16, method
    with zipfile.ZipFile(data, "a") as archive:
        archive.writestr(member, "/")
    return artifact_of(NAME, data.getvalue())


BAD = {
    "cut off": (toy_artifact(COMMIT)[:-30], {}, "the artifact is damaged"),
    "inner zip": (zipped({"artifacts.zip": b"<html>"}), {}, "the zip inside the artifact is damaged"),
    "wheel": (artifact_of(NAME, b"<html>"), {}, "the wheel is damaged"),
    "digest": (toy_artifact(COMMIT), {"sha256": "0" * 64}, "does not have the SHA-256"),
    "no wheel": (zipped({"log.txt": ""}), {}, "holds no torch wheels"),
    "two wheels": (zipped({NAME: WHEEL, f"dist/{NAME}": WHEEL}), {}, "holds 2 torch wheels"),
    "one in each zip": (zipped(dict.fromkeys(["a.zip", "b.zip"], zipped({NAME: WHEEL}))), {}, "holds 2 torch wheels"),
    "no torch": (artifact_of(NAME, zipped({"other.py": ""})), {}, "holds no torch"),
    "a file as a folder": (with_member("torch/version.py/a"), {}, "has two files at"),
    "commit": (toy_artifact(OTHER), {}, "built from commit b2b2b2b2b2, not a1a1a1a1a1"),
    "commit inside": (artifact_of(NAME, toy_wheel(OTHER)[1]), {}, "built from commit b2b2b2b2b2"),
    "platform": (toy_artifact(COMMIT, tag="cp312-cp312-win_amd64"), {}, "for another platform"),
    "upwards": (with_member("../outside.py"), {}, "a path that leaves its folder"),
    "absolute": (with_member("/outside.py"), {}, "a path that leaves its folder"),
    "symlink": (with_member("link", mode=stat.S_IFLNK), {}, "a symbolic link"),
    "method": (with_member("a.py", method=zipfile.ZIP_BZIP2), {}, "other than deflate"),
    "expired": (b"", {"status": 410}, "has expired"),
    "refused": (b"", {"status": 403}, "could not be downloaded: HTTP 403"),
}


def refusal(store, request, tmp_path):
    with pytest.raises(BuildUnavailable) as raised, store.provide(request):
        pass
    kept = [path for path in (tmp_path / "data").rglob("*") if path.is_file() and path.stat().st_size]
    assert (kept, "secret" in str(raised.value)) == ([], False)
    return str(raised.value)


@pytest.mark.parametrize("name", BAD)
def test_a_bad_artifact_gets_a_clear_message_and_leaves_nothing(store, link, tmp_path, name):
    data, fields, words = BAD[name]
    assert words in refusal(store, link(data, **fields), tmp_path)


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MAX_PACKED_BYTES", 100, "its download is larger than the limit"),
        ("MAX_UNPACKED_BYTES", 100, "the artifact unpacks to more than"),
        ("MAX_UNPACKED_BYTES", 100_000, "the wheel unpacks to more than"),
        ("MAX_MEMBERS", 1, "the zip inside the artifact lists too many files"),
        ("MAX_READ_BYTES", 50, "the artifact lists too many files"),
    ],
)
def test_each_zip_has_limits(store, link, tmp_path, monkeypatch, limit, value, words):
    monkeypatch.setattr(unpacking, limit, value)
    assert words in refusal(store, link(toy_artifact(COMMIT, files={"zeros": bytes(200_000)})), tmp_path)
