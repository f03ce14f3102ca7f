"""Records: their bytes, their layouts and the files that hold them."""
