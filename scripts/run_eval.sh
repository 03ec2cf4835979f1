#!/usr/bin/env bash
# Scores a model, on N ranks if given. Usage: run_eval.sh [N] <eval.py arguments>
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/common.sh"
if [[ ${1:-} =~ ^[0-9]+$ ]]; then
    launch --ranks "$1" eval "${@:2}"
fi
launch eval "$@"
