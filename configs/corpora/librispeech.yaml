layout: librispeech
may_be_unused: [BOOKS.TXT, CHAPTERS.TXT, SPEAKERS.TXT]
