layout: class-folders
known_by_file: "{class:music|noise}/*/ANNOTATIONS"
may_be_unused: [ANNOTATIONS]
