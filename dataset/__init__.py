"""The stored format: how a dataset is written, read, checked and exported.

Records       records/ has their bytes and layouts. encoding/ makes a record from a clip.
Description   model.py is dataset.json. index.py is index.parquet, and record.py one row of it.
              listings.py has the lists of filtered and rejected rows.
Publishing    commit.py replaces one dataset by the next. ownership.py says which files are ours.
Versions      history.py opens them, and history_update.py keeps or drops them in a build.
              following.py finds the files of an open version after later builds.
Memory        exclusions.py and held_out.py hold what later builds must not forget.
Using it      reading/, export/, verify.py and diff.py.
"""
