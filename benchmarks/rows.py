"""Time the reading of a large manifest, here and in another checkout.

    python benchmarks/rows.py [--rows 1000000] [--repeats 3] [--against f1c5ba8]

Each run reads the rows, finds their files, and gives them splits and ids. No audio is decoded.
"""

import argparse
import io
import json
import math
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from measure import measure

PROJECT = Path(__file__).resolve().parent.parent
FILES = 1000
GATHER = """
import sys, time, types
sys.modules["soundshard"] = package = types.ModuleType("soundshard")
package.__path__ = [sys.argv[1]]
sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in str(f).lower()]
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing import gather
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.request import Request
assert gather.__file__.startswith(sys.argv[1])
request, started = Request(sys.argv[2], "unused"), time.process_time()
excluder = [gather.Excluder(request, [])] if hasattr(gather, "Excluder") else []  # in later commits
read = gather.gather_rows if hasattr(gather, "gather_rows") else gather.Gathered
print(read(request, Recipes(request), {}, *excluder, Console(True)).count)
print(time.process_time() - started)
"""


def write_manifests(folder: Path, count: int) -> list[Path]:
    for number in range(FILES):
        soundfile.write(folder / f"{number}.wav", np.zeros(16), 16_000)
    with open(folder / "clips.csv", "w") as table, open(folder / "ranges.jsonl", "w") as lines:
        table.write("id,path,label,text,speaker\n")
        for n in range(count):
            path, text = f"{n % FILES}.wav", f"sentence number {n} of the corpus"
            table.write(f"u{n},{path},class{n % 50},{text},s{n % 300}\n")
            path = f"{n // 20 % FILES}.wav"  # twenty ranges of a recording in turn
            row = {"audio_filepath": path, "offset": n / 100, "duration": 1.5, "text": text}
            lines.write(json.dumps(row) + "\n")
    with open(folder / "whole.jsonl", "w") as lines:
        for n in range(count):
            row = {"id": f"u{n}", "audio_filepath": f"{n % FILES}.wav", "duration": 0.001}
            lines.write(json.dumps(row | {"text": f"sentence number {n} of the corpus"}) + "\n")
    return [folder / "clips.csv", folder / "ranges.jsonl", folder / "whole.jsonl"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--against", default="f1c5ba8", help="a commit")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        other = Path(folder, "other")
        packed = subprocess.check_output(["git", "archive", arguments.against], cwd=PROJECT)
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(other, filter="data")
        for manifest in write_manifests(Path(folder), arguments.rows):
            seconds = [math.inf, math.inf]  # the best of each, since other work only slows a run
            for _ in range(arguments.repeats):
                for index, code in enumerate([other, PROJECT]):
                    command = [sys.executable, "-c", GATHER, code, manifest]
                    rows, cpu = measure(command).stdout.split()
                    assert int(rows) == arguments.rows
                    seconds[index] = min(seconds[index], float(cpu))
            print(
                f"{manifest.name}: {seconds[1]:.1f} s of CPU, {seconds[1] / seconds[0]:.2f} times "
                f"the {seconds[0]:.1f} s of {arguments.against}"
            )


if __name__ == "__main__":
    main()
