"""The record format: how records are laid out, serialised, framed, compressed and parsed."""
