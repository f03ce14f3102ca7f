"""Each member of an archive gets its right name, or the run stops."""

import struct
import tarfile
import zipfile
import zlib

import py7zr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from soundshard import storage
from soundshard.pipeline import SoundshardError, plan
from soundshard.storage.archives.opened import open_archives
from tests.sources.archives.packing import add, pack
from tests.support import write_clip


def contents(archive, encoding=None):
    with storage.for_build({}, encoding):
        paths = [entry.path for entry in storage.walk(str(archive), hidden=True)]
        return {path.removeprefix(f"{archive}/"): storage.read(path) for path in paths}


def legacy_zip(path, names, codec, data=b"sound", extra=lambda name: b""):
    """A zip with its names in a code page, and no mark that says so."""

    class LegacyInfo(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):  # noqa: N802
            return self.filename.encode(codec), self.flag_bits

    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            info = LegacyInfo(name)
            info.extra = extra(name)
            archive.writestr(info, data)
    return path


def unicode_path(name, plain_name):
    field = struct.pack("<BI", 1, zlib.crc32(plain_name)) + name.encode()
    return struct.pack("<HH", 0x7075, len(field)) + field


def test_a_zips_unicode_path_field_gives_the_name(tmp_path):
    archive = legacy_zip(
        tmp_path / "a.zip", ["狗/1.wav"], "gbk", extra=lambda n: unicode_path(n, n.encode("gbk"))
    )
    assert list(contents(archive)) == list(contents(archive, "cp850")) == ["狗/1.wav"]


def test_a_unicode_path_field_from_before_a_rename_is_ignored(tmp_path):
    archive = legacy_zip(
        tmp_path / "a.zip",
        ["new.wav"],
        "ascii",
        extra=lambda _: unicode_path("old.wav", b"old.wav"),
    )
    assert list(contents(archive)) == ["new.wav"]


@pytest.mark.parametrize("encoding", [None, "cp932"])
def test_utf8_names_need_no_mark(tmp_path, encoding):
    archive = legacy_zip(tmp_path / "a.zip", ["犬の声/1.wav"], "utf-8")
    assert list(contents(archive, encoding)) == ["犬の声/1.wav"]


@pytest.mark.parametrize(
    ("name", "codec"), [("狗/1.wav", "gbk"), ("café/1.wav", "cp850"), ("кот/1.wav", "cp866")]
)
def test_names_in_an_uncertain_code_page_are_shown_with_the_flag_to_pass(tmp_path, name, codec):
    archive = legacy_zip(tmp_path / "a.zip", [name], codec)
    with pytest.raises(
        SoundshardError, match=rf'(?s)a\.zip has .*"{name}" with {codec}.*--encoding'
    ):
        contents(archive)
    assert list(contents(archive, codec)) == [name]


@pytest.mark.parametrize("encoding", [None, "cp932"])
def test_a_utf8_manifest_finds_its_files_in_a_zip_from_japanese_windows(tmp_path, out, encoding):
    names = ["犬の声/表1.wav", "雨の音/表2.wav"]  # the second byte of 表 is a backslash
    write_clip(tmp_path / "clip.wav")
    archive = legacy_zip(tmp_path / "a.zip", names, "cp932", (tmp_path / "clip.wav").read_bytes())
    (manifest := tmp_path / "clips.csv").write_text("\n".join(["path", *names]), "utf-8")

    forecast = plan(manifest, out, audio_root=archive, encoding=encoding, quiet=True)

    assert list(contents(archive, encoding)) == names
    assert (forecast.splits["train"].records, forecast.rejected) == (2, {})


def pack_pairs(path, pairs):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in pairs:
                archive.writestr(name, data)
    elif path.suffix == ".7z":
        with py7zr.SevenZipFile(path, "w") as archive:
            for name, data in pairs:
                archive.writestr(data, name)
    else:
        with tarfile.open(
            path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}"
        ) as archive:
            for name, data in pairs:
                add(archive, name, data)
    return path


@pytest.mark.filterwarnings("ignore:Duplicate name")
class TestTwoMembersWithOneName:
    @pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz", "tar.bz2", "7z"])
    @pytest.mark.parametrize("name", ["a.wav", "a.txt"])
    def test_stop_the_run_if_they_differ(self, tmp_path, kind, name):
        archive = pack_pairs(tmp_path / f"a.{kind}", [(name, b"one"), (f"./{name}", b"two")])
        with pytest.raises(SoundshardError, match=f'two different files named "{name}". Unpack'):
            contents(archive)

    @pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz"])
    def test_are_one_file_if_they_are_equal(self, tmp_path, kind):
        archive = pack_pairs(tmp_path / f"a.{kind}", [("a.wav", b"one")] * 2)
        assert contents(archive) == {"a.wav": b"one"}

    def test_stop_the_run_if_one_is_a_link(self, tmp_path):
        with tarfile.open(archive := tmp_path / "a.tar", "w") as tar:
            add(tar, "a.wav", b"one")
            add(tar, "b.wav", b"two")
            add(tar, "a.wav", type=tarfile.SYMTYPE, linkname="b.wav")
        with pytest.raises(SoundshardError, match=r'two different files named "a\.wav"'):
            contents(archive)


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz"])
@pytest.mark.parametrize(
    ("within", "past", "limit"),
    [
        ("d/" * 100 + "a", "d/" * 1200 + "a", "more than 100 folders deep"),
        ("a" * 4096, "a" * 4097, "over 4,096 characters"),
    ],
    ids=["depth", "length"],
)
def test_a_name_past_a_limit_is_refused(tmp_path, kind, within, past, limit):
    assert list(contents(pack(tmp_path / f"a.{kind}", {within: b"x"}))) == [within]
    with pytest.raises(SoundshardError, match=limit):
        contents(pack(tmp_path / f"b.{kind}", {past: b"x"}))


def test_a_huge_tar_header_is_refused(tmp_path):
    with pytest.raises(SoundshardError, match="name and attributes take over 4 MiB"):
        contents(pack(tmp_path / "a.tar.gz", {"a" * 2**23: b"x"}))


def test_a_folder_that_is_too_deep_is_refused(tmp_path):
    tmp_path.joinpath(*"d" * 201).mkdir(parents=True)
    with pytest.raises(SoundshardError, match="more than 200 deep"):
        list(storage.walk(str(tmp_path)))


def test_both_kinds_of_parquet_audio_column_are_folders(tmp_path):
    columns = {"audio": [{"bytes": b"one", "path": "a"}], "wav": [b"two"], "text": ["three"]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert contents(tmp_path / "a.parquet") == {"audio/0": b"one", "wav/0": b"two"}


def test_clearing_up_deletes_listings_and_nothing_else(tmp_path):
    folder, archive = tmp_path / "listings", pack(tmp_path / "a.zip", {"a.wav": b"sound"})
    with storage.for_build({}):
        storage.current().keep_archives_in(str(folder), str(tmp_path / "unpacked"))
        storage.read(f"{archive}/a.wav")
        assert len(list(folder.iterdir())) == 1
        (theirs := folder / ("0" * 32)).write_text("named like a listing")
        open_archives().delete_listings(str(folder), keep_used=False)
    assert list(folder.iterdir()) == [theirs]


def test_deleting_a_tree_does_not_follow_a_link_to_someones_folder(tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    (theirs / "notes.txt").write_text("mine")
    (tmp_path / "link").symlink_to(theirs)
    storage.delete_tree(str(tmp_path / "link"))
    assert (theirs / "notes.txt").read_text() == "mine"
