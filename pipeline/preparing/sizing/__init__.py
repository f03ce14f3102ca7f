"""Decode a small sample of each split to choose its number of shards. Start at sizer.py."""
