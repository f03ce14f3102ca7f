table: transcript/aishell_transcript_*.txt
line: "{id} {text}"
audio: "{split:train|dev|test}/{speaker}/{id}.wav"
may_be_unused:
  - BAC009S*.wav  # a few hundred clips have no text
  - wav/S????.tar.gz  # the speakers' archives stay when they are unpacked
  - resource_aishell
