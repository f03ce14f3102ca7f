"""What a night with --append costs, against a full build.

    python -m benchmarks.nights LIBRISPEECH [--hours 20] [--recipe waveform] [--shards N] [--s3]

With --s3 the output lies on an emulated store, which needs the tests' libraries.
"""

import argparse
import contextlib
import json
import logging
import os
import tempfile
import threading
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.corpus import linked_corpus
from benchmarks.measure import measure
from benchmarks.scale import SOUNDSHARD


def files_in(out: Path) -> dict[tuple[int, int], int]:
    found = (path.stat() for path in out.rglob("*") if path.is_file())
    return {(one.st_ino, one.st_mtime_ns): one.st_size for one in found}


@contextlib.contextmanager
def emulated_bucket() -> Iterator[Any]:
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    from tests.storage.emulators import Bucket
    from tests.storage.proxy import Proxy

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    emulator = make_server("127.0.0.1", 0, create_backend_app("s3"))
    threading.Thread(target=emulator.serve_forever, daemon=True).start()
    with Proxy(emulator.server_port) as proxy:
        os.environ.update(
            AWS_ENDPOINT_URL=proxy.url,
            AWS_ACCESS_KEY_ID="testing",
            AWS_SECRET_ACCESS_KEY="testing",
            AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
            no_proxy="127.0.0.1",
        )
        urllib.request.urlopen(urllib.request.Request(f"{proxy.url}/nights", method="PUT")).close()
        yield Bucket("s3://nights", proxy)
    emulator.shutdown()


def nights(corpus: Path, later: Path) -> Iterator[str]:
    """Sets the corpus up for each night in turn, and gives its name."""
    chapters = sorted(corpus.glob("*/*"), key=lambda chapter: int(chapter.name))
    new = chapters[-(len(chapters) // 101 + 1) :]  # the last may be nearly empty
    later.mkdir()
    for chapter in new:
        chapter.rename(later / chapter.name)
    yield "full build"
    yield "no change"  # the build may have pushed the corpus's listing out of memory
    yield "no change, again"
    for chapter in new:
        (later / chapter.name).rename(chapter)
    yield "1% new"
    min(chapters[0].rglob("*.flac")).unlink()
    transcript = next(chapters[0].rglob("*.trans.txt"))
    transcript.write_text("".join(transcript.read_text().splitlines(keepends=True)[1:]))
    yield "one row removed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="LibriSpeech clips, repeated to fill the hours")
    parser.add_argument("--hours", type=float, default=20)
    parser.add_argument("--recipe", default="waveform")
    parser.add_argument("--shards", type=int)
    parser.add_argument("--s3", action="store_true")
    parser.add_argument("--scratch", type=Path, help="needs 0.15 GB for each hour")
    arguments = parser.parse_args()
    flags = [f"--recipe={arguments.recipe}", "--append", "--json"]
    flags += [f"--num-shards={arguments.shards}"] if arguments.shards else []

    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.scratch)))
        corpus = linked_corpus(arguments.source, arguments.hours * 1.01, scratch / "corpus")
        out, bucket, full = scratch / "out", None, None
        if arguments.s3:
            bucket = stack.enter_context(emulated_bucket())
        for night in nights(corpus, scratch / "later"):
            before = files_in(out)
            if bucket:
                bucket.proxy.reset()
            run = measure(
                [*SOUNDSHARD, "build", corpus, "-o", bucket / "out" if bucket else out, *flags]
            )
            summary, full = json.loads(run.stdout), full or run.seconds
            size = sum(split["bytes"] for split in summary["splits"].values())
            shards = sum(split["shards"] for split in summary["splits"].values())
            if bucket:
                log = bucket.proxy.log
                up, down = sum(e.uploaded for e in log), sum(e.downloaded for e in log)
                cost = f"{len(log):,} requests, {up / 1e6:.1f} MB up, {down / 1e6:.1f} MB down"
            else:
                new = sum(n for key, n in files_in(out).items() if key not in before)
                cost = f"new files of {new / 1e6:,.1f} MB ({new / size:.2%})"
            print(
                f"{night}: {run.seconds:.1f} s ({run.seconds / full:.1%}), {cost}, "
                f"{summary['new_shards']} of {shards} shards, "
                f"{summary['counts']['decoded']:,} decoded",
                flush=True,
            )


if __name__ == "__main__":
    main()
