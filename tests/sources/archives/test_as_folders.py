"""An archive gives what its unpacked folder gives."""

import gzip
import random
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
from isal import igzip

from soundshard import storage
from soundshard.pipeline import SoundshardError, UsageError, build, plan
from soundshard.sources import in_reading_order
from soundshard.storage.archives import tars, unpack
from tests.sources.archives.packing import KINDS, add, cut, files_of, pack, spread
from tests.sources.corpora.helpers import read
from tests.support import shard_bytes, snapshot, write_clip, write_manifest


@pytest.fixture
def built(tmp_path_factory):
    def built(source, **settings):
        out = tmp_path_factory.mktemp("out")
        build(source, out, **{"seed": 1, "quiet": True} | settings)
        shards = shard_bytes(out)
        assert shards
        return shards

    return built


def contents(location, **options):
    """All that a row says, with its file's bytes in place of its path."""
    return [
        (row.id, row.split, row.text, row.labels, row.speaker, row.drop or storage.read(row.path))
        for row in read(location, **options).rows.values()
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_the_shards_of_the_unpacked_folder(tmp_path, folder, files, built, kind):
    assert built(pack(tmp_path / f"a.{kind}", files, seed=1)) == built(folder)


@pytest.mark.parametrize(
    "name",
    [
        "common_voice/de",
        "esc10",
        "fleurs_opus",
        "librispeech",
        "ljspeech",
        "speech_commands",
        "voxforge",
    ],
)
def test_real_corpora_give_the_same_rows_packed_in_any_order(tmp_path, corpora, name):
    files = files_of(corpora / name)
    if name == "librispeech":
        first = min(files, key=lambda name: (not name.endswith(".flac"), name)).rpartition("/")[0]
        files = {name: data for name, data in files.items() if name.startswith(first)}
    files = {f"{name}/{place}": data for place, data in files.items()}
    for place, data in files.items():
        (tmp_path / "unpacked" / place).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "unpacked" / place).write_bytes(data)
    expected = contents(tmp_path / "unpacked")
    assert expected
    for seed, kind in enumerate(("zip", "tar", "tar.gz")):
        assert contents(pack(tmp_path / f"a.{kind}", files, seed)) == expected


def test_without_shuffling_records_keep_the_folders_order(tmp_path, folder, files, built):
    unshuffled = {"seed": None, "shuffle": False}
    assert built(pack(tmp_path / "a.tgz", files, 1), **unshuffled) == built(folder, **unshuffled)


def test_members_are_read_in_the_order_of_the_archive(tmp_path, files):
    archive = pack(tmp_path / "a.tgz", files, seed=1)
    with tarfile.open(archive) as tar:
        stored = [name for name in tar.getnames() if name.endswith(".wav")]
    assert [row.id for row in in_reading_order(read(archive).rows.values())] == stored


@pytest.mark.parametrize(
    ("whole", "pieces"),
    [
        ("a.zip", ["a.zip.001", "a.zip.002", "a.zip.003"]),
        ("a.zip", ["a_partaa", "a_partab"]),
        ("a.tar.gz", ["a.tar.gz.0", "a.tar.gz.1"]),
        ("a.tar.gz", ["a.tar.gz00", "a.tar.gz01"]),
        ("a.7z", ["a.7z.001", "a.7z.002"]),
        ("a.tar.gz", ["a.tar.tar"]),
        ("a.zip", ["a.zip?download=1"]),
    ],
)
def test_pieces_are_one_archive(tmp_path, folder, files, whole, pieces):
    first, *_ = cut(pack(tmp_path / "downloads" / whole, files), pieces)
    assert contents(first) == contents(first.parent) == contents(folder)


def test_pieces_that_a_shell_names_one_by_one_count_once(tmp_path, folder, files, built):
    pieces = cut(pack(tmp_path / "a.zip", files), ["a.zip.001", "a.zip.002"])
    assert built(pieces) == built(folder)


def test_a_multi_disk_zip_is_read(tmp_path, folder, files):
    last = spread(pack(tmp_path / "downloads/a.zip", files), disks=3)
    assert contents(last) == contents(last.parent) == contents(folder)


def test_a_zip64_is_read(tmp_path, folder, files, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    archive = pack(tmp_path / "a.zip", files)
    assert b"PK\6\6" in archive.read_bytes()
    assert contents(archive) == contents(folder)


def test_a_folder_of_downloads_is_read_as_if_all_were_unpacked_there(tmp_path, folder, files):
    downloads = tmp_path / "downloads"
    pack(downloads / "audio.tar.gz", {n: data for n, data in files.items() if ".wav" in n})
    pack(downloads / "text.zip", {n: data for n, data in files.items() if ".txt" in n})
    assert contents(downloads) == contents(folder)


def test_archives_that_would_replace_each_others_audio_are_refused(tmp_path, files):
    for name in ("a.zip", "b.zip"):
        pack(tmp_path / "downloads" / name, files)
    with pytest.raises(UsageError, match=r"b\.zip/corpus.* would replace .*a\.zip/corpus"):
        read(tmp_path / "downloads")


def test_an_archive_beside_loose_audio_stops_the_run_until_it_is_ignored(folder, files):
    expected = contents(folder)
    pack(folder / "a.zip", files)
    with pytest.raises(SoundshardError, match=r"--ignore a\.zip"):
        read(folder)
    assert contents(folder, ignore=("a.zip",)) == expected


@pytest.mark.parametrize(("outer", "inner"), [("tgz", "tar.gz"), ("zip", "zip"), ("tar", "tar.xz")])
def test_archives_within_archives_are_opened(tmp_path, folder, files, built, outer, inner):
    inside = {name.removeprefix("corpus/"): data for name, data in files.items()}
    packed = pack(tmp_path / f"inner.{inner}", inside).read_bytes()
    assert built(pack(tmp_path / f"a.{outer}", {f"corpus/b.{inner}": packed})) == built(folder)


def test_links_within_a_tar_are_followed(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        add(tar, "./data/a.wav", b"sound")
        add(tar, "hard.wav", type=tarfile.LNKTYPE, linkname="./data/a.wav")
        add(tar, "old/train", type=tarfile.SYMTYPE, linkname="../data")
        add(tar, "old/soft.wav", type=tarfile.SYMTYPE, linkname="train/a.wav")
        add(tar, "data/up", type=tarfile.SYMTYPE, linkname="..")
    ids = ["data/a.wav", "hard.wav", "old/soft.wav", "old/train/a.wav"]
    assert {row[0]: row[-1] for row in contents(tmp_path / "a.tar")} == dict.fromkeys(ids, b"sound")


def test_a_manifest_takes_an_archive_as_its_audio_root(tmp_path, folder, files, built):
    rows = [{"path": name, "label": "x", "offset": 0.1} for name in files if name.endswith(".wav")]
    manifest = {"train": write_manifest(tmp_path / "clips.csv", rows)}
    archive = pack(tmp_path / "downloads/a.zip", files)
    expected = built(manifest, audio_root=folder)
    assert built(manifest, audio_root=archive) == expected
    assert built(manifest, audio_root=archive.parent) == expected


def test_a_folder_or_a_manifest_within_an_archive_can_be_named(tmp_path, folder, files):
    archive = pack(tmp_path / "a.tgz", files | {"corpus/list.csv": "path\ntest/0é.wav".encode()})
    assert contents(archive / "corpus/test") == contents(folder / "corpus/test")
    assert contents(archive / "corpus/list.csv")[0][-1] == files["corpus/test/0é.wav"]


def flushed(data):
    """With empty stored blocks in it, as pigz writes."""
    deflater = zlib.compressobj(1, wbits=31)
    parts = (data[at : at + 2**17] for at in range(0, len(data), 2**17))
    body = b"".join(deflater.compress(part) + deflater.flush(zlib.Z_SYNC_FLUSH) for part in parts)
    return body + deflater.flush()


@pytest.mark.parametrize(
    "compress",
    [
        lambda data: gzip.compress(data, 1),
        igzip.compress,
        flushed,
        lambda data: b"".join(
            igzip.compress(data[at : at + 700_001]) for at in range(0, len(data), 700_001)
        ),
    ],
)
def test_any_member_of_a_large_gzip_is_read_in_place(tmp_path, compress):
    generator = np.random.default_rng(0)
    words = generator.integers(0, 256, (3000, 6), np.uint8)  # repeats reach across seek points
    files = {f"{n}.wav": words[generator.integers(0, 3000, 60_000)].tobytes() for n in range(40)}
    files |= {"noise.wav": generator.bytes(2**21), "silence.wav": bytes(2**22)}
    archive = tmp_path / "a.tar.gz"
    archive.write_bytes(compress(pack(tmp_path / "a.tar", files, seed=0).read_bytes()))
    found = read(archive)
    assert not found.notes
    for name in random.Random(0).sample(sorted(files), len(files)):
        assert storage.read(found.rows[name].path) == files[name]


def test_a_store_sends_a_tar_once_to_list_it_and_once_to_read_it(tmp_path, s3_bucket):
    generator = np.random.default_rng(0)
    files = {f"{n}.wav": generator.bytes(100_000) for n in range(400)}
    data = igzip.compress(pack(tmp_path / "a.tar", files, seed=1).read_bytes())
    storage.write(s3_bucket / "a.tgz", data)
    s3_bucket.proxy.reset()
    for row in in_reading_order(read(s3_bucket / "a.tgz").rows.values()):
        assert storage.read(row.path) == files[row.id]
    assert len(s3_bucket.proxy.log) < 30
    assert sum(exchange.downloaded for exchange in s3_bucket.proxy.log) < 2.3 * len(data)


def test_zeros_after_a_gzip_stream_do_no_harm(tmp_path, folder, files):
    archive = pack(tmp_path / "a.tgz", files)
    archive.write_bytes(archive.read_bytes() + bytes(5000))
    assert contents(archive) == contents(folder)


@pytest.mark.parametrize("kind", ["tar.gz", "tar.bz2"])
def test_an_unchanged_archive_is_not_listed_again(tmp_path, files, out, monkeypatch, kind):
    archive = pack(tmp_path / f"a.{kind}", files)
    build(archive, out, quiet=True)
    with monkeypatch.context() as patched:
        patched.delattr(tars, "list_tar")
        patched.delattr(unpack, "unpack")
        assert build(archive, out, quiet=True).counts.decoded == 0
    assert build(archive, out, recipe="log-mel", quiet=True).counts.decoded == 12


def test_a_changed_archive_replaces_its_listing_and_a_damaged_listing_is_made_again(
    tmp_path, files, out, built
):
    archive = pack(tmp_path / "a.tgz", files)
    build(archive, out, seed=1, quiet=True)
    pack(archive, files | {"corpus/test/0é.txt": b"clip b"}, seed=2)
    build(archive, out, seed=1, quiet=True)
    (listing,) = (out / ".soundshard/archives").iterdir()
    listing.write_bytes(listing.read_bytes().replace(b"clip c", b"clip d"))
    build(archive, out, seed=1, quiet=True)
    assert shard_bytes(out) == built(archive)


def test_a_new_release_elsewhere_reuses_what_it_shares_with_the_old(tmp_path, files, out):
    build(pack(tmp_path / "old.tgz", files), out, quiet=True)
    sound = files["corpus/test/0é.wav"]
    changed = files | {"corpus/test/0é.wav": sound[:-2] + b"\1\1"}
    counts = build(pack(tmp_path / "new/a.zip", changed, seed=1), out, quiet=True).counts
    assert (counts.reused, counts.decoded) == (11, 1)


def test_exclude_leaves_no_transcript_in_a_saved_listing(tmp_path, files, out):
    archive = pack(tmp_path / "a.tgz", files)
    build(archive, out, quiet=True)
    (tmp_path / "ids").write_text("corpus/train/1é.wav\n")
    build(archive, out, exclude=tmp_path / "ids", allow_shrink=True, quiet=True)
    assert not any(b"clip b" in data for data in snapshot(out, leave_out=()).values())


def test_plan_reads_an_archive_and_writes_nothing(tmp_path, files, out):
    forecast = plan(pack(tmp_path / "a.tar.bz2", files), out, quiet=True)
    assert {name: split.records for name, split in forecast.splits.items()} == {
        "test": 3,
        "train": 9,
    }
    assert not out.exists()


@pytest.mark.parametrize(("store", "kind"), [("gcs", "zip"), ("gcs", "tar"), ("s3", "tar.gz")])
def test_an_archive_on_a_store_takes_few_requests(tmp_path, request, built, store, kind):
    bucket = request.getfixturevalue(f"{store}_bucket")
    for number in range(30):
        write_clip(tmp_path / f"many/{number}.wav", seed=number)
        (tmp_path / f"many/{number}.txt").write_text("text")
    archive = pack(tmp_path / f"a.{kind}", files_of(tmp_path / "many"), seed=1)
    with storage.create(bucket / f"a.{kind}") as file:
        file.write(archive.read_bytes())
    bucket.proxy.reset()
    assert built(bucket / f"a.{kind}") == built(tmp_path / "many")
    assert len(bucket.proxy.log) < 12
