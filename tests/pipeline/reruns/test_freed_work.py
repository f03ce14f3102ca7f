"""On one machine, work files go as the shards are written, and a run still resumes from there."""

import contextlib
import itertools

import pytest

from soundshard.pipeline import SoundshardError, build, verify
from soundshard.pipeline.publishing import publish
from soundshard.transforms.work import shards
from soundshard.transforms.work.status import Phase, StatusFile
from tests.support import Corpus, audio_of, dataset_json, examples_by_id, flip_byte, shard_bytes

ROWS = 203
PUBLISH = "publish"
OPTIONS = {"num_shards": 16, "quiet": True}
ORDERS = {"fresh": {}, "seeded": {"seed": 1}}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(tmp_path_factory.mktemp("corpus"), count=ROWS, samples=4000)


@pytest.fixture
def cut_off(monkeypatch):
    """Fails the build within, at a record of a phase."""

    @contextlib.contextmanager
    def cut_off(phase, record):
        counted = itertools.count()

        def count(_, counting):
            if counting is phase and next(counted) >= record:
                raise SoundshardError("cut off")

        with monkeypatch.context() as patch:
            patch.setattr(StatusFile, "count", count)
            patch.setattr(publish, "_next_dataset", lambda *_: count(None, PUBLISH))
            with pytest.raises(SoundshardError, match="cut off"):
                yield
        shards._in_background("freeing").submit(int).result()

    return cut_off


def size_of(folder, pattern):
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())


def assert_whole(out, corpus, compression=""):
    verify(out)
    records = examples_by_id(out, compression=compression)
    assert {name: audio_of(record).tolist() for name, record in records.items()} == {
        name: samples.tolist() for name, samples in corpus.audio.items()
    }


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("share", [0.3, 0.95])
def test_writing_takes_little_more_disk_than_the_output(corpus, out, cut_off, order, share):
    with cut_off(Phase.WRITE, ROWS * share):
        build(corpus.manifest, out, **OPTIONS, **ORDERS[order])
    left = size_of(out, "*.records")

    assert build(corpus.manifest, out, **OPTIONS, **ORDERS[order]).counts.decoded == 0
    assert_whole(out, corpus)
    assert left / size_of(out, "*.tfrecord") < 1 - share + 0.2


@pytest.mark.parametrize(
    ("order", "compression", "work_dir"),
    [
        ("fresh", "none", None),
        ("fresh", "zlib", None),
        ("seeded", "gzip", None),
        ("seeded", "none", "elsewhere"),
        ("fresh", "gzip", "elsewhere"),
    ],
)
def test_a_run_cut_off_before_publishing_decodes_nothing_again(
    corpus, tmp_path, out, cut_off, order, compression, work_dir
):
    options = OPTIONS | ORDERS[order] | {"overrides": [f"output.compression={compression}"]}
    options["work_dir"] = work_dir and tmp_path / work_dir
    with cut_off(PUBLISH, 0):
        build(corpus.manifest, out, **options)

    assert build(corpus.manifest, out, **options).counts.decoded == 0
    assert_whole(out, corpus, "" if compression == "none" else compression.upper())
    assert list(tmp_path.rglob("*.index")) == []


def test_segments_cut_off_again_and_again_end_as_an_unbroken_run(corpus, tmp_path, out, cut_off):
    options = {**OPTIONS, "seed": 1, "recipe": {"fit": {"seconds": 0.1, "long": "segment"}}}
    build(corpus.manifest, tmp_path / "unbroken", **options)
    for phase, record in [(PUBLISH, 0), (Phase.WRITE, 300), (Phase.WRITE, 600)]:
        with cut_off(phase, record):
            build(corpus.manifest, out, **options)

    assert build(corpus.manifest, out, **options).counts.decoded == 0
    assert shard_bytes(out) == shard_bytes(tmp_path / "unbroken")


def test_a_record_damaged_after_its_work_file_was_freed_is_made_again(corpus, out, cut_off):
    with cut_off(PUBLISH, 0):
        build(corpus.manifest, out, seed=1, **OPTIONS)
    flip_byte(next(out.glob(".soundshard/staged/*/*/*")), -100)

    assert build(corpus.manifest, out, seed=1, **OPTIONS).counts.decoded == 1
    assert_whole(out, corpus)


@pytest.mark.parametrize("order", ORDERS)
def test_workers_free_nothing_that_another_still_needs(corpus, out, order):
    build(corpus.manifest, out, workers=3, **OPTIONS, **ORDERS[order])

    assert_whole(out, corpus)
    assert {shard["records"] for shard in dataset_json(out)["splits"]["train"]["shards"]} == {
        12,
        13,
    }
