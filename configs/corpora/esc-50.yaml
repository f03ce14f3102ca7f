table: meta/esc50.csv
known_by: [filename, target, category, esc10]
columns: {path: filename, label: category, label_id: target}
note: Clips of one recording share a fold. --column 'split=fold{fold}' makes the folds splits.
may_be_unused: [meta/esc50-human.xlsx, pytest.ini, requirements.txt]
