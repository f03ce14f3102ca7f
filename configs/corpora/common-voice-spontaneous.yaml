# The prompt is the question that was asked. Clips that the table leaves out were withdrawn.
table: ss-corpus-*.tsv
known_by: [client_id, audio_file, prompt, transcription]
columns: {path: audio_file, text: transcription}
splits: {"": unassigned}
may_be_unused: [audios/*.mp3, ss-reported-audios-*.tsv, ss-corpus-*.qa-summary.json]
