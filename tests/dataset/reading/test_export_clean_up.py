"""An export that is run again after a kill removes its own files, and no others."""

import itertools
import os
import shutil

import pytest

from soundshard import storage
from soundshard.core.errors import UsageError
from soundshard.dataset.export import parquet
from tests.dataset.reading.test_export import export
from tests.support import snapshot

ONE_SPLIT = ("--split", "test", "--workers", "1")


def files_in(folder):
    return snapshot(folder, leave_out=())


@pytest.fixture(scope="module")
def killed(built, tmp_path_factory):
    """Copies of an export's folder, as a kill before each of its changes would leave it."""
    top = tmp_path_factory.mktemp("killed")
    out, target, copies = built(), top / "export", []
    target.mkdir()

    def after_a_copy(function):
        def call(*arguments, **options):
            copies.append(shutil.copytree(target, top / str(len(copies))))
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        patch.setattr(parquet, "write", after_a_copy(parquet.write))
        export(out, "parquet", target, *ONE_SPLIT)
    distinct = {tuple(sorted(files_in(copy))): copy for copy in copies}
    assert len(distinct) > 10
    return list(distinct.values())


def test_a_rerun_after_a_kill_at_any_point_gives_a_clean_export(built, killed, tmp_path):
    expected = files_in(export(built(), "webdataset", tmp_path / "clean", *ONE_SPLIT))
    for state in killed:
        target = shutil.copytree(state, tmp_path / state.name)
        assert files_in(export(built(), "webdataset", target, *ONE_SPLIT)) == expected
        assert sorted(os.listdir(target)) == ["README.md", "data"]


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "README.md/x",
        "data",
        "data/x",
        "data/.keep",
        "data/test-00002-of-00003.parquet",
        ".soundshard-export/unfinished",
        ".soundshard-export/.0123456789abcdef.partial",
        ".soundshard-export/mine.receipt",
    ],
)
def test_a_file_planted_after_a_kill_is_named_and_left_alone(built, killed, tmp_path, name):
    planted = []
    for state in [*killed[::4], killed[-2], killed[-1]]:
        target = shutil.copytree(state, tmp_path / state.name)
        path = target / name
        if path.is_dir() or path.parent.is_file():
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        before = files_in(target)
        with pytest.raises(UsageError, match=f'it holds "{name}"'):
            export(built(), "parquet", target, *ONE_SPLIT)
        assert files_in(target) == before
        planted.append((target, path))
    assert len(planted) > 1

    target, path = planted[-1]
    path.unlink()  # the remedy
    if path.parent.name == "README.md":
        path.parent.rmdir()
    export(built(), "parquet", target, *ONE_SPLIT)


def test_a_file_that_appears_during_an_export_is_not_replaced(built, tmp_path, monkeypatch):
    write = parquet.write

    def plant_and_write(*arguments):
        (tmp_path / "README.md").write_text("mine")
        write(*arguments)

    monkeypatch.setattr(parquet, "write", plant_and_write)
    with pytest.raises(UsageError, match=r"README\.md"):
        export(built(), "parquet", tmp_path, *ONE_SPLIT)
    assert (tmp_path / "README.md").read_text() == "mine"


def test_hidden_files_beside_an_export_stay(built, tmp_path):
    mine = {".gitattributes": b"mine", ".git/HEAD": b"too", ".soundshard-export/unfinished": b""}
    for name, content in mine.items():
        storage.write(str(tmp_path / name), content)
    export(built(), "parquet", tmp_path, *ONE_SPLIT)
    assert mine.items() < files_in(tmp_path).items()


def test_on_a_store_a_rerun_removes_the_files_that_were_moved_already(built, bucket, monkeypatch):
    target, moves, move = (
        bucket.upload(built(), "data") + "-export",
        itertools.count(),
        storage.move,
    )

    def move_two(source, destination):
        if next(moves) >= 2:
            raise storage.StorageError("The connection was lost.")
        move(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "move", move_two)
        with pytest.raises(storage.StorageError):
            export(built(), "parquet", target, *ONE_SPLIT)
    export(built(), "webdataset", target, *ONE_SPLIT)
    assert [file.path.removeprefix(f"{target}/") for file in storage.walk(target, hidden=True)] == [
        "README.md",
        *(f"data/test/0000{number}-of-00003.tar" for number in range(3)),
    ]
