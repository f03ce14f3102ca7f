# VoxCeleb 1, with the splits for verification. Its table is a separate download.
table: vox1_meta.csv
needs_table: false
audio: 'wav/{VoxCeleb1 ID:id\d{5}}/{video}/*.*'
columns: {speaker: VoxCeleb1 ID, label: VoxCeleb1 ID, split: Set}
splits: {dev: train}
partial: true
may_be_unused: [iden_split.txt, veri_test*.txt, list_test_*.txt]
