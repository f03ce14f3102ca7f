"""The stored format: how records and the index are written, read, checked and exported."""
