# Downloaders name a clip by its video's id, some with a Y before it or its times after it.
table: "{split:balanced_train|unbalanced_train|eval}_segments.csv"
known_by: [YTID, positive_labels]
audio: '{prefix:Y?}{YTID:[\w-]{11}}{times:(_[\d._-]+)?}.*'
columns: {label: positive_labels, offset: "", end: ""}
classes: class_labels_indices.csv
splits: {balanced_train: train, unbalanced_train: train-unbalanced, eval: test}
partial: true
note: >-
  The files are taken to be cut already.
  For whole videos, pass --column offset=start_seconds --column end=end_seconds.
clip_seconds: 11
may_be_unused: [ontology.json, qa_true_counts.csv, rerated_video_ids.txt]
