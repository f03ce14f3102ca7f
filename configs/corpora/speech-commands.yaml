layout: speech-commands
may_be_unused: [_background_noise_/*.wav]
