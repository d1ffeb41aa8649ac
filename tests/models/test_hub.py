import json
import os
import time
from contextlib import ExitStack

import pytest
from huggingface_hub import constants

from repro_runner.build_provider import BuildProvider
from repro_runner.builds import BuildStore
from repro_runner.builds.packages import split_by_allowlist
from repro_runner.launcher import JobContext
from repro_runner.models import JobModels, ModelRefused, ModelStore
from repro_runner.models.cutting import write_random_weights
from repro_runner.models.repositories import CachedRepository, HubRepository
from repro_runner.probe.plan import Plan
from repro_runner.records.evidence import BuildResult
from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest, ModelRequest
from repro_runner.records.result import Machine, Result
from repro_runner.sandbox import choose_sandbox
from tests import toy_torch

SMALL = {"config.json": b"{}", "vocab.txt": b"a", "model.safetensors": b"weights"}
ADOPTED = b'{"model_type": "phi3", "auto_map": {"AutoModel": "modeling_phi3.Phi3Model"}}'
DENSE = b'[{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]'
LOAD = [ModelRequest(id="a/b")]


def job_with(models, builds=None, **fields):
    builds = builds or [BuildRequest(name="stable")]
    return Job(id="1", symptom="crash", device="cpu", program="", script="", builds=builds, models=models, **fields)


def test_only_plain_data_is_fetched_and_without_a_token(hub, store):
    others = ["pytorch_model.bin", "run.py", "onnx/config.json", "model.fp16.safetensors", "../config.json"]
    hub.models["a/b"] = SMALL | dict.fromkeys(others, b"x")
    folder = store.provide(LOAD).folder
    assert sorted(hub.fetched) == sorted(path.name for path in folder.iterdir()) == sorted(SMALL)
    assert hub.tokens == []


@pytest.mark.parametrize("name", ["vocab.txt", "model.safetensors"])
@pytest.mark.parametrize("damage", [lambda data: data[:-1], bytes.upper], ids=["cut short", "corrupt"])
def test_a_file_that_arrives_damaged_is_not_kept(hub, store, name, damage):
    hub.models["a/b"], hub.lists_digests = SMALL, True
    hub.damaged = {name: damage(SMALL[name])}
    with pytest.raises(ModelRefused, match="cut short or corrupt"):
        store.provide(LOAD)
    hub.damaged = {}
    assert (store.provide(LOAD).folder / name).read_bytes() == SMALL[name]


@pytest.mark.parametrize("damaged", [b"wei", b"WEIGHTS"])
def test_a_file_that_was_damaged_in_the_cache_is_fetched_again(hub, store, damaged):
    hub.models["a/b"] = SMALL
    weights = store.provide(LOAD).folder / "model.safetensors"
    weights.chmod(0o644)
    weights.write_bytes(damaged)
    os.utime(weights, (0, time.time() + 1))
    assert (store.provide(LOAD).folder / "model.safetensors").read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("files", "refusal"),
    [
        ({"config.json": b"{}", "pytorch_model.bin": b"x"}, "pickle"),
        (SMALL | {"config.json": b'{"auto_map": {"AutoModel": "own.Model"}}', "own.py": b"x"}, "remote_code"),
        (SMALL | {"config.json": b'{"model_type": "bert", "auto_map": {"AutoModel": "a/c--own.M"}}'}, "remote_code"),
        (SMALL | {"config.json": b'{"custom_pipelines": {"task": {"impl": "own.Pipeline"}}}'}, "remote_code"),
        (SMALL | {"config.json": ADOPTED, "tokenizer_config.json": b'{"auto_map": ["own.T"]}'}, "remote_code"),
        (SMALL | {"modules.json": b'[{"type": "own.Layer"}]'}, "remote_code"),
        (SMALL | {"modules.json": DENSE, "2_Dense/pytorch_model.bin": b"x"}, "pickle"),
        ({f"model-0{n}-of-03.safetensors": bytes(40_000) for n in "123"}, "too_large"),
        (SMALL | {"model.safetensors": bytes(200_000)}, "too_large"),
        (SMALL, "gated"),
        (None, "missing"),
    ],
)
def test_a_model_is_refused_before_its_weights_are_fetched(hub, store, tmp_path, files, refusal):
    hub.models |= {"a/b": files} if files else {}
    hub.gated |= {"a/b"} if refusal == "gated" else set()
    with pytest.raises(ModelRefused, match="a/b") as refused:
        store.provide(LOAD)
    assert refused.value.result.refusal == refusal
    assert all(file.endswith(".json") for file in hub.fetched) and list(tmp_path.glob("models/*")) == []


def test_a_job_keeps_its_commit_and_offline_takes_the_cached_one(hub, store, tmp_path, monkeypatch):
    hub.models["a/b"] = SMALL
    first = store.provide(LOAD)
    hub.models["a/b"] = SMALL | {"vocab.txt": b"changed"}
    assert store.provide(LOAD) == first
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with ExitStack() as held:
        assert ModelStore(tmp_path / "models", held).provide(LOAD) == first


def test_a_model_that_transformers_has_adopted_runs_on_its_class(hub, store):
    hub.models["a/b"] = SMALL | {"config.json": ADOPTED, "modeling_phi3.py": b"x"}
    folder = store.provide(LOAD).folder
    assert json.loads((folder / "config.json").read_text()) == {"model_type": "phi3"}
    assert sorted(hub.fetched) == sorted(SMALL)


def test_a_part_in_the_users_own_cache_never_replaces_the_whole_model(hub, tmp_path, monkeypatch):
    hub.models["a/b"] = SMALL
    commit, own = HubRepository("a/b", "main").commit, tmp_path / "client/models--a--b"
    for name, text in {"refs/main": commit, f"snapshots/{commit}/model.safetensors": "weights"}.items():
        (own / name).parent.mkdir(parents=True)
        (own / name).write_text(text)
    counts = []
    for is_offline in (True, False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
        with ExitStack() as held:
            model = ModelStore(tmp_path / "models", held).provide(LOAD)
        counts.append((len(list(model.folder.iterdir())), model.result.commit))
    assert counts == [(1, commit), (len(SMALL), commit), (len(SMALL), commit)]


def test_eviction_spares_a_model_that_another_job_uses(hub, store, tmp_path, monkeypatch):
    hub.models |= dict.fromkeys(["a/b", "a/c", "a/d"], SMALL)
    in_use, folders = store.provide(LOAD).folder, []
    monkeypatch.setenv("TRIAGEBOT_MODEL_CACHE_GB", "0")
    for model in ("a/c", "a/d"):
        with ExitStack() as held:
            folders.append(ModelStore(tmp_path / "models", held).provide([ModelRequest(id=model)]).folder)
    assert [folder.exists() for folder in [in_use, *folders]] == [True, False, True]


def test_a_model_that_is_cut_down_never_clears_a_build(hub, tmp_path):
    write_random_weights(tmp_path / "w", {f"layer.{n}.weight": ("BF16", [100, 100]) for n in range(8)})
    hub.models["a/b"] = {"config.json": b'{"num_hidden_layers": 8}', "model.safetensors": (tmp_path / "w").read_bytes()}
    rows = [BuildResult(name="old", outcome="shows"), BuildResult(name="new", outcome="clear")]
    machine = Machine(system="", chip="", ram_bytes=1)
    with ExitStack() as held:
        models = JobModels(job_with(LOAD, cut_down_models=True), None, tmp_path / "models", held, print)
        models.fetch_ahead(LOAD)
        result = models.applied_to(Result(job_id="1", symptom="crash", device="mps", machine=machine, builds=rows))
    (folder,) = (tmp_path / "models").glob("*/files")
    assert json.loads((folder / "config.json").read_text()) == {"num_hidden_layers": 2}
    assert list(CachedRepository("a/b", folder).tensors_in("model.safetensors")) == ["layer.0.weight", "layer.1.weight"]
    assert set(hub.fetched) == {"config.json"}
    assert [row.outcome for row in result.builds] == ["shows", "unsure"]


def test_a_trial_reads_its_model_offline_and_cannot_change_it(hub, tmp_path):
    hub.models["a/b"] = SMALL
    python = toy_torch.write_build(tmp_path / "build", "2.6.0")
    job = job_with(LOAD, [BuildRequest(name="toy", python=str(python))])
    program = b"""if True:
        import os, pathlib
        own = pathlib.Path(os.environ["HF_HUB_CACHE"], "models--a--b")
        file = own / "snapshots" / (own / "refs/main").read_text() / "model.safetensors"
        print(os.environ["HF_HUB_OFFLINE"], file.read_text())
        file.chmod(0o666)
    """
    with ExitStack() as held:
        context = JobContext(job, choose_sandbox(True, "cpu"), print)
        (build,) = BuildProvider(context, BuildStore(tmp_path), held, tmp_path).provide(job.builds)
        ended = context.launcher(build, program.decode()).run("reading the model", Plan(), seconds=60).exit
    assert (ended.stdout, ended.code) == ("1 weights\n", 1)


def test_only_a_library_of_models_may_be_pinned():
    allowed, refused = split_by_allowlist(["timm", "transformers", "transformers==4.57.1", "scipy==1.0"], [])
    assert (allowed, refused) == (
        ["numpy", "setuptools", "timm", "torchvision", "transformers[torch]==4.57.1"],
        ["scipy==1.0"],
    )


@pytest.mark.hub
def test_a_real_model_is_fetched_with_all_that_sentence_transformers_reads(tmp_path):
    with ExitStack() as held:
        model = ModelStore(tmp_path / "models", held).provide(
            [ModelRequest(id="sentence-transformers/all-MiniLM-L6-v2")]
        )
    repository = CachedRepository(model.folder)
    assert {"modules.json", "1_Pooling/config.json", "tokenizer.json", "config.json"} <= set(repository.files)
    assert repository.tensors_in("model.safetensors")["embeddings.word_embeddings.weight"] == ("F32", [30522, 384])
