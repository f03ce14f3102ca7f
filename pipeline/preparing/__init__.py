"""The work before the Beam graph runs. Start at prepare.py, which calls these in turn:

scan.py          reads every row, and gives it a fingerprint or a reason to drop it
  rows/            reading the sources, ids, --exclude and --sample
  splits/          which split each row is in
  target_ids.py    the label map and the vocabularies
early_checks.py  stops a run that could not publish, before it decodes anything
decisions.py     compares the rows with earlier results, and plans the shards
  reuse/           which rows and shards need no new work
  sizing/          how many shards each split gets
"""
