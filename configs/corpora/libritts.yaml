# LibriTTS and LibriTTS-R.
table: "{split}/{speaker}/{chapter}/*.trans.tsv"
line: "{id}\t{original}\t{text}"
audio: "{split}/{speaker}/{chapter}/{id}.*"
known_bad:
  corrupt: [LibriTTS_R/**/1092_134562_000013_000004.wav]
  missing: [LibriTTS_R/**]  # its tables list clips that were not restored
may_be_unused:
  - "*.normalized.txt"
  - "*.original.txt"
  - "*.book.tsv"
  - BOOKS.txt
  - CHAPTERS.txt
  - NOTE.txt
  - SPEAKERS.txt
  - eval_sentences10.tsv
  - reader_book.tsv
  - speakers.tsv
