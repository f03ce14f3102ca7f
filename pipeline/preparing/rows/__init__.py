"""Read all sources into one stream of rows, each with a unique id. Start at gather.py."""
