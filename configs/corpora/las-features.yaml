layout: las-features
may_be_unused:  # the tokens of the other kind, and lengths
  - "*-chars.npy"
  - "*-subwords.npy"
  - "*-charlen.npy"
  - "*-subwordlen.npy"
  - "*-featlen.npy"
