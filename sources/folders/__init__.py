"""Corpus folders: their listing, and the readers of the layouts that they come in."""
