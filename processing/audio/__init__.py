"""Decoding, resampling and fitting, as plain functions on NumPy arrays."""
