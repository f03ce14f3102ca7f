"""Choose each row's split, and keep held-out audio out of training. Start at splitter.py."""
