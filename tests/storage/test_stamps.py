"""A local file's stamp changes whenever another file takes its place."""

import os
import shutil

import pytest

from soundshard import storage
from soundshard.pipeline import build, read
from soundshard.storage.intact import stamp_of
from tests.support import write_clip


def write_twins(first, second):
    """Two clips that differ in nothing but their samples, which are returned."""
    samples = [write_clip(path, seed=seed).tolist() for seed, path in enumerate([first, second])]
    for path in (first, second):
        os.utime(path, ns=(10**18, 10**18))
    return samples


def exchange(first, second):
    first.rename(spare := first.with_name("spare"))
    second.rename(first)
    spare.rename(second)


def test_a_rerun_sees_files_that_swapped_names_and_decodes_no_copy_again(tmp_path, out):
    corpus = tmp_path / "corpus"
    a, b = write_twins(corpus / "a.wav", corpus / "b.wav")
    build(corpus, out, quiet=True)

    exchange(corpus / "a.wav", corpus / "b.wav")
    build(corpus, out, quiet=True)
    assert {one["id"]: one["audio"].tolist() for one in read(out)} == {"a.wav": b, "b.wav": a}

    copies = [shutil.copytree(one, tmp_path / "copies" / one.name) for one in (corpus, out)]
    counts = build(*copies, quiet=True).counts
    assert (counts.decoded, counts.reused) == (0, 2)


@pytest.mark.parametrize("change", ["folders swap names", "rewritten in place"])
def test_a_stamp_changes_though_size_and_modification_time_stay(tmp_path, change):
    path, twin = tmp_path / "a/clip.wav", tmp_path / "b/clip.wav"
    write_twins(path, twin)
    before, status = storage.stat(str(path)).stamp, path.stat()

    if change == "folders swap names":
        exchange(path.parent, twin.parent)
    else:
        while path.stat().st_ctime_ns == status.st_ctime_ns:  # the clock ticks every few ms
            path.write_bytes(twin.read_bytes())
            os.utime(path, ns=(10**18, 10**18))

    assert storage.stat(str(path)).stamp != before


def test_a_shards_stamp_has_the_form_that_stored_datasets_hold(tmp_path):
    (path := tmp_path / "shard").write_bytes(b"abc")
    status = path.stat()

    assert stamp_of(storage.stat(str(path))) == f"3-{status.st_mtime_ns}-{status.st_ctime_ns}"


def test_a_backup_that_links_to_a_lock_does_not_take_it_from_its_holder(tmp_path):
    lock = str(tmp_path / "lock")
    stamp = storage.swap(lock, b"first", None)
    while storage.stat(lock).stamp == stamp:
        os.link(lock, tmp_path / "backup")
        os.unlink(tmp_path / "backup")

    assert storage.swap(lock, b"second", stamp) == storage.stat(lock).stamp
    assert storage.swap(lock, b"third", stamp) is None
