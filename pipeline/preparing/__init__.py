"""The work before the Beam graph runs: read the rows, decide what to reuse, plan the shards.

Start at prepare.py. It calls scan.py, which reads and fingerprints every row, and then
decisions.py, which compares the rows with earlier results.
"""
