table: metadata/UrbanSound8K.csv
known_by: [slice_file_name, fsID, classID]
columns:
  path: audio/fold{fold}/{slice_file_name}
  label: class
  label_id: classID
  offset:  # start and end are places in the original recording
  end:
note: Clips of one recording share a fold. --column 'split=fold{fold}' makes the folds splits.
may_be_unused: [FREESOUNDCREDITS.txt]
