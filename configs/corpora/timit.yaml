layout: timit
may_be_unused:
  - "*.PHN"
  - "*.WRD"
  - "*.phn"
  - "*.wrd"
  - PROMPTS.TXT
  - SPKRINFO.TXT
  - SPKRSENT.TXT
  - TIMITDIC.TXT
  - prompts.txt
  - spkrinfo.txt
  - spkrsent.txt
  - timitdic.txt
  - train_data.csv  # a widespread copy lists its files in these two
  - test_data.csv
