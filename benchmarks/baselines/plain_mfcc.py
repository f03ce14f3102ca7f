"""The `voxforge-ctc` records as a plain script makes them, on all cores.

python plain_mfcc.py CORPUS OUT WORKERS
"""

import multiprocessing
import sys
from pathlib import Path

import soundfile
from python_speech_features import mfcc


def work(utterances: list[tuple[Path, str]], target: Path) -> None:
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(target)) as writer:
        for clip, text in utterances:
            samples, rate = soundfile.read(clip, dtype="int16")
            frames = mfcc(samples, rate, numcep=26)
            frames = (frames - frames.mean()) / frames.std()
            text = text.lower().replace("'", "")
            example = tf.train.Example()
            record = example.features.feature
            record["features"].float_list.value.extend(frames.ravel().tolist())
            record["targets"].int64_list.value.extend(max(0, ord(c) - 96) for c in text)
            record["seq_len"].int64_list.value.append(len(frames))
            record["original"].bytes_list.value.append(text.encode())
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    corpus, out, workers = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    out.mkdir()
    utterances = [
        (transcript.with_name(f"{name}.flac"), text)
        for transcript in sorted(corpus.rglob("*.trans.txt"))
        for name, text in (line.split(" ", 1) for line in transcript.read_text().splitlines())
    ]
    with multiprocessing.Pool(workers) as pool:
        pool.starmap(work, [(utterances[n::workers], out / str(n)) for n in range(workers)])
