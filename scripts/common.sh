# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Dependencies live outside the checkout, so that a new clone reuses them.
cache=${MASKWRIGHT_CACHE_DIR:-$HOME/.cache/maskwright}
venv=$cache/venv

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

# Prints the comment at the top of the calling script and exits.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" | grep -v '^shellcheck'
  exit "$1"
}

# Exports the compilers and paths that scripts/setup chose.
load_environment() {
  # shellcheck source=/dev/null
  . "$cache/env.sh"
}

# One job for each core, as far as 2 GB for each allows.
job_count() {
  awk -v cores="$(nproc)" '/^MemTotal/ {
    jobs = int($2 / 2e6); print (jobs < 1 ? 1 : jobs < cores ? jobs : cores) }' /proc/meminfo
}

make_venv() { [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"; }

# pip_install NAME ARGUMENT...: runs pip, unless it has already run with the same requirements.
pip_install() {
  local stamp=$venv/$1.stamp argument wanted
  shift
  wanted=$(for argument in "$@"; do
    if [[ -f $argument ]]; then cat "$argument"; else echo "$argument"; fi
  done)
  [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
  make_venv
  say "pip install $*"
  "$venv/bin/python" -m pip install --disable-pip-version-check "$@" >&2
  echo "$wanted" >"$stamp"
}
