table: GigaSpeech.json
known_by: [audios, aid, segments, text_tn]
columns:
  rows: segments
  id: sid
  text: text_tn
  offset: begin_time
  end: end_time
  split: subsets
  speaker:  # always N/A
  label:  # category is the topic of a whole recording
splits: {"{DEV}": dev, "{TEST}": test, "{XL}": train, "{L}": train, "{M}": train, "{S}": train, "{XS}": train, "[]": ""}
skip: {text: [<SIL>, <MUSIC>, <NOISE>, <OTHER>], split: ["[]"]}
partial: true
may_be_unused:  # what the publisher's downloader leaves behind
  - "*.aes"
  - audio/*/P????.tgz
  - GigaSpeech.json.gz
  - TERMS_OF_ACCESS
  - files.yaml
  - dict/cmudict.*
  - dict/g2p*
