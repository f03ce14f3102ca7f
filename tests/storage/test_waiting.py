"""A slow store is asked for many things at once, and may list them in any order."""

import re

import pytest

from soundshard import storage
from soundshard.pipeline import build, read
from soundshard.pipeline.preparing.reuse import batches
from soundshard.sources import open_source
from soundshard.sources.corpus import SourceOptions
from soundshard.sources.manifest import table
from soundshard.storage import remote, s3
from tests.storage import kinds_of_source
from tests.storage.emulators import create_s3_bucket
from tests.storage.kinds_of_source import KINDS, text_of
from tests.storage.proxy import alone_in_flight, directory_bucket

FILES = 40
SESSION = b"""<CreateSessionResult><Credentials><SessionToken>t</SessionToken>
<SecretAccessKey>s</SecretAccessKey><AccessKeyId>a</AccessKeyId>
<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"""


def uploaded(kind, bucket, folder, count, each):
    source = kind(folder / "corpus", count, each)
    bucket.upload(folder / "corpus", "corpus")
    return bucket / source.relative_to(folder).as_posix()


@pytest.mark.parametrize("kind", KINDS)
def test_reading_a_source_does_not_wait_for_each_of_its_files(kind, s3_bucket, tmp_path):
    # Sidecars are read in groups, so there must be enough for several.
    is_packed = kind not in KINDS[:3]
    each = 16 if kind is kinds_of_source.webdataset else 1 if is_packed else FILES
    count = FILES * each if is_packed else FILES
    source = uploaded(kind, s3_bucket, tmp_path, count, each)

    for _ in ("first night", "with saved listings"):
        s3_bucket.proxy.reset()
        s3_bucket.proxy.delay = 0.03
        with storage.for_build({}):
            storage.current().keep_archives_in(s3_bucket / "listings", s3_bucket / "unpacked")
            texts = [row.text for row in open_source(source, SourceOptions()).rows if not row.drop]
        assert sorted(texts) == sorted(map(text_of, range(count)))
        assert len(alone_in_flight(s3_bucket.proxy.log)) < FILES / 2


@pytest.mark.parametrize("root", ["", "{bucket}/"])
def test_the_tars_that_later_rows_of_a_manifest_name_are_opened_together(
    root, s3_bucket, tmp_path, monkeypatch
):
    monkeypatch.setattr(table, "SAMPLE_ROWS", 2)
    for kind in "noisy", "clean":
        kinds_of_source.manifest_of_tar_members(tmp_path / kind, FILES, 1)
        s3_bucket.upload(tmp_path / kind, kind)
    root = root.format(bucket=s3_bucket.url)
    members = [f"part{n}.tar/{n}.wav" for n in range(FILES)]
    lines = ["path,target", *(f"{root}noisy/{name},{root}clean/{name}" for name in members)]
    storage.write(s3_bucket / "pairs.csv", "\n".join(lines).encode())
    s3_bucket.proxy.reset()
    s3_bucket.proxy.delay = 0.03

    with storage.for_build({}):
        options = SourceOptions(columns={"audio.clean": "target"})
        rows = list(open_source(s3_bucket / "pairs.csv", options).rows)

    assert [list(row.paths) for row in rows if not row.drop] == [
        [s3_bucket / f"noisy/{name}", s3_bucket / f"clean/{name}"] for name in members
    ]
    assert len(alone_in_flight(s3_bucket.proxy.log)) < FILES / 2


def test_a_worker_fetches_the_short_recordings_of_its_cues_together(
    s3_bucket, tmp_path, monkeypatch
):
    monkeypatch.setattr(batches, "_FEWEST_BATCHES", 1)
    source = uploaded(kinds_of_source.subtitles, s3_bucket, tmp_path, FILES, FILES)
    s3_bucket.proxy.delay = 0.03

    assert build(source, tmp_path / "out", quiet=True).counts.kept == FILES

    alone = alone_in_flight(s3_bucket.proxy.log)
    assert sum(exchange.method == "GET" and ".wav" in exchange.target for exchange in alone) < 10


def test_folders_are_listed_together_and_come_in_order(bucket, monkeypatch):
    monkeypatch.setattr(remote, "KEYS_PER_PAGE", 4)
    monkeypatch.setattr(remote, "_SMALLEST_SUBFOLDER", 2)
    names = [f"{folder}/{file}" for folder in range(12) for file in "abc"]
    names += [f"1/deep/{folder}/{file}" for folder in "xyz" for file in "abcde"]
    names += ["1-loose", "10.loose", "2/.hidden"]
    for name in names:
        storage.write(bucket / f"top/{name}", b"x")
    bucket.proxy.reset()
    bucket.proxy.delay = 0.03

    found = [entry.path for entry in storage.walk(bucket / "top", hidden=True)]

    assert found == [bucket / f"top/{name}" for name in sorted(names)]
    assert len(alone_in_flight(bucket.proxy.log)) < len(names) / remote.KEYS_PER_PAGE
    storage.delete_tree(bucket / "top")
    assert not list(storage.walk(bucket.url, hidden=True))


class TestDirectoryBucket:
    """As Amazon documents it: it lists in no order, needs a session, and refuses Content-MD5."""

    @pytest.fixture
    def bucket(self, s3_bucket):
        name = f"{s3_bucket.url.removeprefix('s3://')}--use1-az4--x-s3"
        create_s3_bucket(s3_bucket.proxy, name)
        s3_bucket.url = f"s3://{name}"
        s3_bucket.proxy.quirk = directory_bucket
        s3_bucket.proxy.edit_reply = self.reply
        return s3_bucket

    @staticmethod
    def reply(target, content):
        if target.endswith("?session"):
            return SESSION
        item = rb"<Contents>.*?</Contents>|<CommonPrefixes>.*?</CommonPrefixes>"
        items = re.findall(item, content, re.DOTALL) if "list-type" in target else []
        return re.sub(item, lambda _: items.pop(), content, flags=re.DOTALL) if items else content

    @pytest.mark.parametrize("kind", [KINDS[0], kinds_of_source.parquet])
    def test_rows_have_the_order_that_they_have_on_a_disk(self, bucket, kind, tmp_path):
        source = uploaded(kind, bucket, tmp_path, count=6, each=2)
        listed = [entry.path for entry in storage.walk(source)]
        assert listed != sorted(listed)

        build(source, bucket / "out", shuffle=False, quiet=True)

        assert [record["text"] for record in read(bucket / "out")] == list(map(text_of, range(6)))

    def test_a_large_file_goes_in_parts(self, bucket, monkeypatch):
        monkeypatch.setattr(s3, "PART_BYTES", 5 * 2**20)
        storage.write(bucket / "large", data := bytes(6 * 2**20))
        assert storage.read(bucket / "large") == data
