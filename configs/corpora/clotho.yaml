table: "clotho_captions_{split}.csv"
known_by: [file_name, caption_1]
columns: {path: "{split}/{file_name}", text: caption_1}
splits: {development: train, evaluation: test}
note: The text is the first of five captions. output.keep_columns stores caption_2 to caption_5.
may_be_unused: [clotho_metadata_*.csv]
