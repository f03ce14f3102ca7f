layout: webdataset
may_be_unused:
  - "*.*.npy"  # the features in soundshard's own export
  - sizes.json
  - _info.json
  - dataset_info.json
  - "*.tar.idx"
