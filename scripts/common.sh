# shellcheck shell=bash
# Sourced by the launchers. They never install: clusters are offline and bring their own environment.
set -euo pipefail

root=$(cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.." && pwd)

fail() {
    echo "Error: $*" >&2
    exit 2
}

has_mindspore() {
    "$1" -c 'from importlib import metadata; metadata.version("mindspore")' 2>/dev/null
}

choose_python() {
    if [[ -n ${PYTHON:-} ]]; then
        command -v "$PYTHON" || fail "PYTHON=$PYTHON is not a program."
        return
    fi
    local candidate
    for candidate in python python3 "$root/.venv/bin/python"; do
        if has_mindspore "$candidate"; then
            command -v "$candidate"
            return
        fi
    done
    fail "No Python here has MindSpore. Activate your environment, set PYTHON, or run 'make install'."
}

require_count() {
    [[ ${1:-} =~ ^[0-9]+$ ]] || fail "The first argument must be N, the number of ranks on this node."
}

# Takes the arguments of `mindreid launch`. The shell is replaced, so signals and the status pass straight through.
launch() {
    local python
    python=$(choose_python)
    export PYTHONPATH="$root/src${PYTHONPATH:+:$PYTHONPATH}" # CANN's entries stay
    "$python" "$root/scripts/check_environment.py"
    exec "$python" -m mindreid launch "$@"
}
