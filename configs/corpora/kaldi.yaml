layout: kaldi
may_be_unused:  # what Kaldi's scripts derive from the tables that are read
  - utt2*
  - spk2*
  - reco2*
  - feats.scp
  - cmvn.scp
  - vad.scp
  - frame_shift
  - conf/*.conf
  - split*/?/*
  - split*/??/*
  - stm
  - glm
