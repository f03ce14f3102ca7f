#!/usr/bin/env bash
# Install what the tests need, and run them. Arguments go to pytest; --slow runs all tests.
set -eo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../deploy/environment.sh"

ensure_environment 7z av aws gcp pickles sphere tensorflow text vad test
cd "$PROJECT"
unset PYTHONDONTWRITEBYTECODE  # or every process in a test's own environment compiles Beam anew
PATH="$VENV/bin:$PATH" exec pytest --numprocesses logical --maxprocesses 4 --dist loadgroup "$@"
