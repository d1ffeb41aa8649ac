import pytest

from triagebot.report.python.source import Source
from triagebot.report.repairs.extras import drop_download_settings, drop_loggers
from triagebot.report.repro.models import hub_use

IMPORTS = "import timm\nfrom transformers import AutoModel, pipeline\nimport sentence_transformers as st\n"


@pytest.mark.parametrize(
    ("code", "ids"),
    [
        ("NAME = 'a/b'\nAutoModel.from_pretrained(NAME)", ["a/b"]),
        ("p.add_argument('--model-id', default='a/b')\nAutoModel.from_pretrained(args.model_id)", ["a/b"]),
        (
            "def load(name):\n    AutoModel.from_pretrained(f'a/{name}')\nfor n in ['b', 'c']:\n    load(n)",
            ["a/b", "a/c"],
        ),
        ("pipeline('fill-mask', model='a/b')", ["a/b"]),
        ("model = AutoModel.from_pretrained('a/b')\npipeline('fill-mask', model=model)", ["a/b"]),
        ("st.SentenceTransformer('all-MiniLM-L6-v2')", ["sentence-transformers/all-MiniLM-L6-v2"]),
        ("timm.create_model('resnet18.a1_in1k', pretrained=True)", ["timm/resnet18.a1_in1k"]),
        ("timm.create_model('resnet18')", []),
    ],
)
def test_the_ids_are_read(code, ids):
    use = hub_use(Source.of(IMPORTS + code))
    assert (use.ids, use.obstacle) == (ids, None)


def test_a_computed_name_is_an_obstacle_and_a_folder_is_the_reporters():
    assert "computes" in hub_use(Source.of(IMPORTS + "AutoModel.from_pretrained(choose())")).obstacle
    assert hub_use(Source.of(IMPORTS + "AutoModel.from_pretrained('./tuned')")).own_folders == ["./tuned"]


def test_a_cache_folder_is_dropped():
    mended, _ = drop_download_settings(Source.of(IMPORTS + "AutoModel.from_pretrained('a/b', cache_dir='here')"))
    assert "cache_dir=None" in mended.text


def test_a_logger_is_replaced_and_its_arguments_still_run():
    code = "import structlog\nlog = structlog.get_logger()\nlog.info('step', loss=x.item())"
    assert drop_loggers(Source.of(code))[0].text == "print('step', 'loss=', x.item())"


@pytest.mark.parametrize(
    "code", ["other.patch()\nother.info('a')", "x = other.info(1)", "x = other.track(y)", "other.init()"]
)
def test_a_package_that_does_more_than_log_stays(code):
    assert drop_loggers(Source.of(f"import other\n{code}"))[1] == []
