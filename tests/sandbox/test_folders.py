import os

import pytest

from repro_runner.sandbox import read_untrusted, scratch_folder


def test_a_file_is_read_up_to_the_limit(tmp_path):
    (tmp_path / "samples").write_bytes(b"0123456789")
    assert [read_untrusted(tmp_path / "samples", limit) for limit in (4, 2**40)] == [b"0123", b"0123456789"]


@pytest.mark.parametrize(
    "plant",
    [lambda path: None, os.mkdir, os.mkfifo, lambda path: path.symlink_to(__file__)],
    ids=["nothing", "folder", "fifo", "link"],
)
def test_only_a_regular_file_is_read(tmp_path, plant):
    plant(tmp_path / "samples")
    assert read_untrusted(tmp_path / "samples", 100) == b""


def test_a_folder_is_removed_whatever_a_script_did_to_it(run, tmp_path):
    (tmp_path / "kept").write_text("kept")
    code = f"""
        import os
        os.symlink({str(tmp_path)!r}, "link"); os.mkfifo("fifo")
        os.makedirs("locked/inner"); os.chmod("locked", 0)
        top = os.open(".", os.O_RDONLY)
        for _ in range(1500):
            os.mkdir("deep"); os.chdir("deep")
        os.fchmod(top, 0)
    """
    with scratch_folder() as folder:
        assert run(code, folder=folder).code == 0
    assert not folder.exists()
    assert (tmp_path / "kept").read_text() == "kept"


def test_ctrl_c_just_as_the_folder_is_made_leaves_none(monkeypatch):
    mkdir, made = os.mkdir, []

    def make_and_interrupt(path, mode):
        monkeypatch.setattr(os, "mkdir", mkdir)
        mkdir(path, mode)
        made.append(path)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "mkdir", make_and_interrupt)
    with pytest.raises(KeyboardInterrupt), scratch_folder():
        pass
    assert not made[0].exists()
