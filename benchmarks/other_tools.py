"""Check that datasets written by the real packages give the samples and text that they read back.

python -m venv tools && tools/bin/pip install datasets lhotse webdataset scipy urllib3 requests
python -m benchmarks.other_tools LibriSpeech --python tools/bin/python
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import xxhash

from soundshard.pipeline import build, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--python", required=True, help="one that has the three packages")
    arguments = parser.parse_args()
    script = Path(__file__).parent / "baselines" / "write_datasets.py"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run([arguments.python, script, arguments.librispeech, folder], check=True)
        for number, (source, expected) in enumerate(
            json.loads((folder / "expected.json").read_text()).items()
        ):
            out = folder / f"out{number}"
            build(folder / source, out, quiet=True)
            splits = json.loads((out / "dataset.json").read_text())["splits"]
            found = [[s, *_described(record)] for s in splits for record in read(out, s)]
            if sorted(found) != sorted(expected):
                raise SystemExit(f"{source} differs:\n{sorted(found)}\n{sorted(expected)}")
            print(f"{source}: {len(found)} records with the same split, samples and text")


def _described(record: dict) -> tuple[str, str]:
    audio = record["audio"]
    pcm = audio if audio.dtype == np.int16 else np.round(audio * 32768).astype(np.int16)
    return xxhash.xxh3_64_hexdigest(pcm.tobytes()), record["text"]


if __name__ == "__main__":
    main()
