layout: class-folders
known_by_file: "{genre:blues|classical|country|disco|hiphop|jazz|metal|pop|reggae|rock}/{genre}.00000.*"
known_bad:
  corrupt: [genres_original/jazz/jazz.00054.wav]
may_be_unused: ["*.mf", features_3_sec.csv, features_30_sec.csv]
