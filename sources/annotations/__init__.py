"""Long recordings with time annotations: a row for each cue. docs/annotations.md has the rules."""
