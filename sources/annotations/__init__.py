"""Long recordings with time annotations: a row for each cue. docs/annotations.md has the rules.

`formats` names the parser of each format, and every parser gives `cue.Cue` objects. `recordings`
finds the audio that a cue belongs to, and `rows` makes the rows. For subtitles, `spoken` works
out what is said from what is shown.
"""
