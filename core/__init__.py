"""The few types and helpers that every other package shares: errors, rows and clips."""
