"""Turn a finished clip into a record: its targets, its filters and its bytes."""
