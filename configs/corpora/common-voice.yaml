layout: common-voice
known_bad:
  empty: [clips/common_voice_*.mp3]  # releases before 25 have 504 clips without a byte
may_be_unused:
  - clips/*.mp3  # over half of the clips are in no split
  - validated.tsv
  - invalidated.tsv
  - other.tsv
  - reported.tsv
  - validated_sentences.tsv
  - unvalidated_sentences.tsv
  - clip_durations.tsv
  - times.txt
