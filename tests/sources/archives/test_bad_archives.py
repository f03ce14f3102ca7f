"""No bad archive passes for a smaller corpus, and none does harm."""

import random
import struct
import tarfile
import zipfile

import pytest

from soundshard import storage
from soundshard.pipeline import SoundshardError, build
from soundshard.storage.archives import listing
from tests.sources.archives.packing import KINDS, add, cut, pack, spread
from tests.sources.corpora.helpers import read
from tests.support import flip_byte, jsonl


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_download_that_was_cut_short_is_named_as_such(tmp_path, files, kind, share):
    archive = pack(tmp_path / f"a.{kind}", files)
    size = int(archive.stat().st_size * share)
    archive.write_bytes(archive.read_bytes()[:size])
    with pytest.raises(SoundshardError, match=f"a.{kind} is cut short: its {size:,} bytes end"):
        read(archive)


def test_a_tar_that_ends_between_members_says_how_far_it_got(tmp_path, files):
    archive = pack(tmp_path / "a.tar", files)
    with tarfile.open(archive) as tar:
        fourth, fifth = tar.getmembers()[3:5]
    whole = archive.read_bytes()
    for padding in (b"", bytes(5 * 2**20)):  # some downloaders reserve the space first
        archive.write_bytes(whole[: fifth.offset] + padding)
        with pytest.raises(SoundshardError, match=f'cut short.* member 4, "{fourth.name}"'):
            read(archive)


@pytest.mark.parametrize("lost", [1, 8, 9, 20])
def test_a_gzip_without_its_last_bytes_is_cut_short(tmp_path, files, lost):
    archive = pack(tmp_path / "a.tgz", files)
    archive.write_bytes(archive.read_bytes()[:-lost])
    with pytest.raises(SoundshardError, match="is cut short"):
        read(archive)


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_missing_piece_is_named(tmp_path, files, lost):
    pieces = cut(pack(tmp_path / "x/a.zip", files), ["a.zip.001", "a.zip.002", "a.zip.003"])
    disks = [spread(pack(tmp_path / "y/a.zip", files), 3), *sorted(tmp_path.glob("y/a.z0*"))]
    for path in (pieces[lost], disks[lost]):
        path.unlink()
        with pytest.raises(SoundshardError, match=f"{path.name}( is missing|, or the last)"):
            read(path.parent)


@pytest.mark.parametrize("kind", ["zip", "stored.zip"])
def test_a_damaged_member_of_a_zip_is_a_reject(tmp_path, files, out, kind):
    archive = pack(tmp_path / f"a.{kind}", files)
    with zipfile.ZipFile(archive) as zipped:
        flip_byte(archive, zipped.getinfo("corpus/train/1é.wav").header_offset + 2000)
    assert build(archive, out, max_rejects=1, quiet=True).counts.kept == 11
    (line,) = jsonl(out / "rejects.jsonl")
    assert (line["id"], line["reason"]) == ("corpus/train/1é.wav", "damaged_member")


@pytest.mark.parametrize("kind", ["tar.gz", "tar.bz2", "tar.xz", "7z"])
def test_damage_that_no_member_can_be_blamed_for_stops_the_run(tmp_path, files, kind):
    archive = pack(tmp_path / f"a.{kind}", files)
    flip_byte(archive, archive.stat().st_size // 2)
    with pytest.raises(SoundshardError, match=f"a.{kind} is damaged: .* Download it again"):
        read(archive)


@pytest.mark.parametrize("filling", [b"x" * 512, bytes(2048)])
def test_a_tar_with_a_bad_header_is_not_taken_to_end_there(tmp_path, files, filling):
    archive = pack(tmp_path / "a.tar", files)
    with tarfile.open(archive) as tar:
        offset = tar.getmembers()[5].offset
    with open(archive, "r+b") as file:
        file.seek(offset)
        file.write(filling)
    with pytest.raises(SoundshardError, match="is damaged"):
        read(archive)


@pytest.mark.parametrize("kind", ["zip", "tar.gz", "7z"])
def test_any_changed_byte_gives_a_message_or_the_right_bytes(tmp_path, kind):
    files = {f"{n}.wav": bytes([n]) * 300 for n in range(3)}
    whole = pack(tmp_path / f"a.{kind}", files).read_bytes()
    generator = random.Random(0)
    for number in range(60):
        data = bytearray(whole)
        data[generator.randrange(len(data))] ^= generator.randrange(1, 256)
        (archive := tmp_path / f"{number}.{kind}").write_bytes(data)
        try:
            found = [storage.read(entry.path) for entry in storage.walk(str(archive), hidden=True)]
        except (SoundshardError, storage.DamagedError):
            continue
        assert sorted(found) == sorted(files.values())


@pytest.mark.parametrize("kind", ["tar", "tar.bz2"])
def test_no_name_or_link_leads_outside(tmp_path, files, out, kind):
    sound = files["corpus/test/0é.wav"]
    (tmp_path / "private.wav").write_bytes(sound)
    (tmp_path / "a").mkdir()
    with tarfile.open(archive := tmp_path / f"a/a.{kind}", f"w:{kind[4:]}") as tar:
        add(tar, "../../up.wav", sound)
        add(tar, f"{tmp_path}/rooted.wav", sound)
        add(tar, "soft.wav", type=tarfile.SYMTYPE, linkname=f"{tmp_path}/private.wav")
        add(tar, "near.wav", type=tarfile.SYMTYPE, linkname="../../private.wav")
        add(tar, "hard.wav", type=tarfile.LNKTYPE, linkname=f"{tmp_path}/private.wav")
    counts = build({"train": archive}, out, source_kind="flat", max_rejects=3, quiet=True).counts
    assert (counts.kept, counts.rejected) == (2, 3)
    assert {line["reason"] for line in jsonl(out / "rejects.jsonl")} == {"missing"}
    assert not [*tmp_path.parent.glob("up.wav"), *tmp_path.rglob("up.wav")]
    assert not [*tmp_path.rglob("rooted.wav")]


@pytest.mark.parametrize("kind", ["zip", "tar.gz", "tar.bz2", "tar.xz", "7z"])
def test_an_archive_that_grows_past_the_limit_is_refused(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(listing, "ALWAYS_ALLOWED_BYTES", 2**20)
    with pytest.raises(SoundshardError, match=r"unpacks to more than .* Unpack it with `"):
        read(pack(tmp_path / f"a.{kind}", {"a.wav": bytes(2**23)}))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_too_many_members_are_refused(tmp_path, files, monkeypatch, kind):
    monkeypatch.setattr(listing, "MOST_MEMBERS", 10)
    with pytest.raises(SoundshardError, match="has more than 10 members"):
        read(pack(tmp_path / f"a.{kind}", files))


def test_nesting_past_the_limit_is_refused(tmp_path):
    files = {"a.wav": b"sound"}
    for depth in range(1, 5):
        archive = pack(tmp_path / f"{depth}.zip", files)
        files = {archive.name: archive.read_bytes()}
    assert list(read(tmp_path / "3.zip").rows) == ["a.wav"]
    with pytest.raises(SoundshardError, match=r"within 3 other archives.*`7z x 4\.zip`"):
        read(archive)


def test_what_cannot_be_read_gets_the_command_that_unpacks_it(tmp_path):
    encrypted = bytearray(pack(tmp_path / "a.zip", {"a.wav": b"sound"}).read_bytes())
    struct.pack_into("<H", encrypted, encrypted.index(b"PK\1\2") + 8, 1)
    for name, data, words in [
        ("my corpus.rar", b"Rar!\x1a\x07\0", "`unrar x 'my corpus.rar'`"),
        ("a.tar.zst", b"\x28\xb5\x2f\xfd", "`tar -xf a.tar.zst`"),
        ("a.zip", encrypted, "is encrypted. Unpack it with `7z x a.zip`"),
        ("a.tgz", b"<!DOCTYPE html>", "is not an archive: it starts b'<!DOCTYPE"),
    ]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(SoundshardError, match=words):
            read(tmp_path / name)
