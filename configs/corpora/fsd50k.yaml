# dev.csv has a split column of its own, with train and val.
table: "FSD50K.ground_truth/{split:dev|eval}.csv"
known_by: [fname, labels, mids]
audio: "FSD50K.*_audio/{fname}.*"
classes: FSD50K.ground_truth/vocabulary.csv
splits: {eval: test}
may_be_unused: [FSD50K.metadata, FSD50K.doc]
