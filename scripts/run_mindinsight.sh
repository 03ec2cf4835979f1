#!/usr/bin/env bash
# Shows runs in MindInsight, on 127.0.0.1 only.
# Usage: run_mindinsight.sh [start] [FOLDER] [--port PORT]    FOLDER is a run, or holds runs; default: runs
#        run_mindinsight.sh stop [--port PORT]
# MindInsight needs an older protobuf than MindSpore, so its first use installs it in $MINDINSIGHT_VENV.
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/common.sh"

venv=$(realpath -m "${MINDINSIGHT_VENV:-$root/.venv-mindinsight}")
action=start folder='' port=8080
if [[ ${1:-} == start || ${1:-} == stop ]]; then
    action=$1
    shift
fi
while (($#)); do
    case $1 in
    -h | --help) exec sed -n '2,5s/^# //p' "${BASH_SOURCE[0]}" ;;
    --port=*) port=${1#*=} ;;
    --port) port=${2:-} && shift ;;
    -*) fail "Unknown option $1. See --help." ;;
    *)
        [[ -z $folder ]] || fail "Give one folder: a run, or the folder that holds your runs."
        folder=$1
        ;;
    esac
    shift || true
done
[[ $port =~ ^[1-9][0-9]{0,4}$ && $port -le 65535 ]] || fail "--port must be a number from 1 to 65535."

install_mindinsight() {
    local python=${PYTHON:-python3}
    command -v "$python" >/dev/null || fail "'$python' was not found. Set PYTHON."
    "$python" "$root/scripts/check_environment.py" --python-only
    echo "Installing MindInsight in $venv..."
    "$python" -m venv "$venv"
    # Its last release predates marshmallow 4, NumPy 2 and pandas 3, and sets no upper bounds.
    "$venv/bin/python" -m pip install --quiet mindinsight==2.3.1 'marshmallow<4' 'numpy<2' 'pandas<3' ||
        fail "MindInsight could not be installed. With no network, set PIP_NO_INDEX=1 and PIP_FIND_LINKS."
    # Its lineage page calls a method that pandas 2 renamed, and Python 3.12 has no pandas 1.
    sed -i 's/\.iteritems()/.items()/' "$venv"/lib/python*/site-packages/mindinsight/lineagemgr/model.py
    touch "$venv/.installed"
}

unset PYTHONPATH # its packages must not meet MindSpore's
if [[ $action == stop ]]; then
    [[ -f $venv/.installed ]] || fail "MindInsight has not been started from $venv."
    MINDINSIGHT_WORKSPACE=$venv/workspace exec "$venv/bin/mindinsight" stop --port "$port"
fi
[[ -d ${folder:=runs} ]] || fail "There is no folder $folder. Give a run, or the folder that holds your runs."
[[ -f $venv/.installed ]] || install_mindinsight
# It starts gunicorn from PATH. Its host is a constant, 127.0.0.1.
PATH=$venv/bin:$PATH exec "$venv/bin/mindinsight" start --port "$port" --workspace "$venv/workspace" \
    --summary-base-dir "$(realpath "$folder")"
