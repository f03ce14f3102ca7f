layout: dcase2017
may_be_unused:
  - groundtruth_strong_label_*.csv
  - duration_of_files_in_*.csv
  - sound_event_list_17_classes.txt
  - "*_set_num_files_per_class.csv"
  - training_set.csv
  - testing_set.csv
  - evaluation_set.csv
