"""Plain functions on one clip: decoding, fitting, features and text. Nothing here uses Beam."""
