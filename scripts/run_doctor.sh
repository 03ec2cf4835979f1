#!/usr/bin/env bash
# Checks N ranks of this node by really running on them. Usage: run_doctor.sh N [--device_target T]
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/common.sh"
require_count "$@"
launch --ranks "$1" doctor "${@:2}"
