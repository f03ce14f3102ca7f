layout: voxforge
may_be_unused: [etc/*]  # the same prompts in other forms, and notes on the recording
