"""Recipes, which say what a record holds, and descriptions of corpora, with their loaders."""
