# VCTK 0.80 and 0.92. The later has each utterance from two microphones, and the first is taken.
audio: '{tree:wav48.*?}/{speaker}/{id:[ps]\d+_\d+}{microphone:(_mic1)?}.*'
transcript: "txt/{speaker}/{id}.txt"
may_be_unused:
  - "*_mic2.flac"
  - txt/*/*.txt  # some of p362's texts have no audio
  - speaker-info.txt
  - update.txt
  - wav48_silence_trimmed/log.txt
  - wav48/p376/p376_295.raw
