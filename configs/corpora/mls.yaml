# Multilingual LibriSpeech, in FLAC or Opus.
table: "{split}/transcripts.txt"
line: "{id}\t{text}"
audio: "{split}/audio/{speaker}/{book}/{id}.*"
may_be_unused: [metainfo.txt, segments.txt, limited_supervision/**/handles.txt]
