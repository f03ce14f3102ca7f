# Sourced by the run_*.sh scripts and tests/run.sh. Works in bash 3.2.

PROJECT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
VENV="${SOUNDSHARD_VENV:-$PROJECT/.venv}"

find_python() {
  local name
  for name in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11; do
    if "$name" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  echo "soundshard needs Python 3.11 to 3.14. Install it, or name it in PYTHON." >&2
  return 1
}

# ensure_environment [EXTRA]...
# Installs this checkout and the extras into $VENV, at the locked versions, unless they are there.
ensure_environment() {
  local state extra python missing="" extras=""
  state="$({ echo "$PROJECT"; cat "$PROJECT/pyproject.toml" "$PROJECT/constraints.txt"; } | cksum)"
  for extra in base "$@"; do
    [ "$(cat "$VENV/installed-$extra" 2>/dev/null)" = "$state" ] || missing=yes
    [ "$extra" = base ] || extras="${extras:+$extras,}$extra"
  done
  [ -n "$missing" ] || return 0

  echo "Installing soundshard${extras:+ [$extras]} into $VENV" >&2
  if [ ! -x "$VENV/bin/uv" ]; then
    python="$(find_python)"
    "$python" -m venv "$VENV" >&2
    "$VENV/bin/python" -m pip install --quiet --constraint "$PROJECT/constraints.txt" uv >&2
  fi
  # Without bytecode, every worker would take three times as long to import Beam.
  (cd "$PROJECT" && "$VENV/bin/uv" pip install --quiet --system-certs --compile-bytecode \
    --python "$VENV/bin/python" --constraint constraints.txt --editable ".${extras:+[$extras]}") >&2
  "$VENV/bin/python" -m compileall -q \
    "$PROJECT"/{core,configs,storage,processing,dataset,sources,transforms,pipeline} >&2
  for extra in base "$@"; do
    echo "$state" > "$VENV/installed-$extra"
  done
}

# storage_extras ARGUMENT...
# Prints the extras that the URLs among the arguments call for.
storage_extras() {
  case "$*" in *gs://*) echo gcp ;; esac
  case "$*" in *s3://*) echo aws ;; esac
}
