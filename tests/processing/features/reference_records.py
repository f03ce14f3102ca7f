"""The records that the replaced scripts wrote, as TensorFlow reads them."""

import csv


def reference_records(folder, prefix=""):
    """Each record's source file and its features by name."""
    import tensorflow as tf

    with open(folder / "expected" / "records.tsv", newline="") as table:
        rows = [r for r in csv.DictReader(table, delimiter="\t") if r["file"].startswith(prefix)]
    assert rows
    for row in rows:
        records = list(tf.data.TFRecordDataset(str(folder / "expected" / row["file"])))
        example = tf.train.Example.FromString(records[int(row["record"])].numpy())
        yield folder / "input" / row["source"], example.features.feature
