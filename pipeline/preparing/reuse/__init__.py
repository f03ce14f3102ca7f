"""Find the rows and shards that an earlier run has finished. Start at row_planner.py."""
