"""soundshard changes and deletes only the files that it wrote, whatever the others are called."""

import contextlib
import random
import shutil

import pytest

from soundshard.pipeline import SoundshardError, build, rollback, verify
from soundshard.pipeline.publishing import claim
from tests.pipeline.reruns.helpers import cut_off_after
from tests.support import Corpus, dataset_json

USUAL_NAMES = [
    "README.md",
    "notes.txt",
    "data/mine.bin",
    "data/train-00000-of-00001.parquet",
    "train-00000.tar",
    "vocabulary/mine.txt",
    "vocabulary-notes/words.txt",
    "offsets/mine.idx",
    "feature-sums.msgpack",
    ".hidden",
    ".0123456789abcdef.partial",
    ".soundshard/notes.txt",
    ".soundshard/work/mine/file",
    ".soundshard/staged/file",
    ".soundshard/history/file",
]
NAMES_THAT_A_RUN_MAY_WANT = [
    "label-map.json",
    "features.json",
    "dataset_info.json",
    "label.labels.txt",
    "rejects.jsonl",
    "filtered.jsonl",
    "index.parquet",
    "exclusions.json",
    "train-00001.tfrecord",
    "train-00000-of-00002.tfrecord",
    "train-00002-of-00003.tfrecord",
    "offsets/train-00000-of-00002.tfrecord.idx",
]


def plant(path, content=b"the user's own"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return {path: content}


def contents(planted):
    return {path: path.read_bytes() if path.exists() else None for path in planted}


@pytest.mark.parametrize("damage", ["lost", "cut off"])
def test_rebuild_after_the_loss_of_dataset_json_leaves_the_users_files(tmp_path, out, damage):
    corpus = Corpus(tmp_path / "in", 4)
    options = {"overrides": ["output.compression=gzip"]}  # so there are no files for TFDS
    build(corpus.manifest, out, num_shards=2, **options)
    planted = {}
    for name in [*USUAL_NAMES, *NAMES_THAT_A_RUN_MAY_WANT[:4]]:
        planted |= plant(out / name)
    (out / "dataset.json").unlink() if damage == "lost" else (out / "dataset.json").write_text("{")

    build(corpus.manifest, out, rebuild=True, num_shards=1, **options)

    assert contents(planted) == planted
    assert [path.name for path in out.glob("*.tfrecord")] == ["train-00000-of-00001.tfrecord"]


def test_without_any_record_of_its_files_rebuild_deletes_nothing(corpus, out):
    build(corpus.manifest, out)
    shutil.rmtree(out / ".soundshard")
    (out / "dataset.json").unlink()

    with pytest.raises(SoundshardError, match="Move them away, or build into another folder"):
        build(corpus.manifest, out, rebuild=True)


def test_a_folder_that_was_emptied_but_for_its_hidden_files_is_built_afresh(corpus, out):
    build(corpus.manifest, out)
    for path in out.glob("[!.]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    assert build(corpus.manifest, out).version == 1


def test_a_file_saved_while_a_publication_was_cut_off_is_not_replaced(corpus, out, monkeypatch):
    build(corpus.manifest, out)
    corpus.add(1, label="fox")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(
            "soundshard.storage.move", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt)
        )
        build(corpus.manifest, out)
    assert not (out / "label-map.json").exists()
    planted = plant(out / "label-map.json")

    with pytest.raises(SoundshardError, match=r"label-map.json\nMove them away"):
        build(corpus.manifest, out)
    assert contents(planted) == planted
    (out / "label-map.json").unlink()
    build(corpus.manifest, out)

    assert verify(out).records == 13


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_commands_and_kills_touches_a_users_file(tmp_path, cli, monkeypatch, seed):
    monkeypatch.setattr(claim, "LEASE_SECONDS", -1)
    chance = random.Random(seed)
    corpus = Corpus(tmp_path / "in", 5, label=["a", "b"])
    out, exported, planted, successes = tmp_path / "out", tmp_path / "exported", {}, 0

    def build_somehow():
        corpus.add(1)
        options = {"num_shards": chance.choice([2, 3]), "append": chance.random() < 0.3}
        build(corpus.manifest, out, rebuild=chance.random() < 0.3, quiet=True, **options)

    def rebuild_after_a_loss():
        (out / "dataset.json").unlink(missing_ok=True)
        build(corpus.manifest, out, rebuild=True, num_shards=2, quiet=True)

    def export():
        kind = chance.choice(["parquet", "webdataset"])
        result = cli("export", out, "--to", kind, "-o", chance.choice([exported, out]))
        assert result.returncode != 2 or "Usage:" not in result.stderr

    def plant_one(folder, names):
        path = folder / chance.choice(names)
        if not path.exists():
            planted.update(plant(path, chance.choice([b"", b"mine", b'{"id": "mine"}\n'])))

    commands = [build_somehow] * 3 + [rebuild_after_a_loss, export, export, lambda: rollback(out)]
    build_somehow()
    for _ in range(16):
        plant_one(out, USUAL_NAMES)
        for _ in range(3):
            plant_one(out, NAMES_THAT_A_RUN_MAY_WANT) if chance.random() < 0.3 else None
        plant_one(exported, USUAL_NAMES) if chance.random() < 0.3 else None

        limit = chance.randrange(45) if chance.random() < 0.5 else 10**6
        with contextlib.suppress(SoundshardError), cut_off_after(limit, monkeypatch):
            chance.choice(commands)()
            successes += 1
        assert contents(planted) == planted

        # The user moves away what is in the way, so that the next command gets further.
        for path in [path for path in planted if chance.random() < 0.7]:
            if path.is_relative_to(exported) or str(path.relative_to(out)) not in USUAL_NAMES:
                path.unlink()
                del planted[path]

    assert successes >= 3
    assert len(planted) >= 5
    assert not (out / "dataset.json").exists() or dataset_json(out)["history"]
