import gzip
import unicodedata

import pytest

from soundshard.sources.corpus import SourceOptions
from soundshard.sources.manifest import open_manifest
from tests.sources.manifests.helpers import save, touch
from tests.sources.manifests.test_json_and_parquet import parquet

PATHS = [*(f"clips/{number}/a b.wav" for number in range(60)), "é/ü.wav"]
CONTENTS = {
    "list": gzip.compress("\n".join([*PATHS, "clips/gone.wav"]).encode()),
    "parquet": parquet({"path": [*PATHS, "clips/gone.wav"]}),
}


@pytest.mark.parametrize("form", CONTENTS)
def test_a_manifest_on_a_store_finds_its_files_with_few_requests(bucket, tmp_path, form):
    touch(tmp_path, *(unicodedata.normalize("NFD", path) for path in PATHS))
    save(tmp_path / "m", CONTENTS[form])
    url = bucket.upload(tmp_path, "corpus")
    bucket.proxy.reset()
    *found, gone = open_manifest(f"{url}/m", SourceOptions()).rows
    assert [(row.id, row.size, row.drop) for row in found] == [(path, 5, None) for path in PATHS]
    assert gone.drop.reason == "missing"
    assert len(bucket.proxy.log) <= 22  # for 61 files, each in a folder of its own
