#!/usr/bin/env bash
# Exports a model. Usage: run_export.sh <export.py arguments>
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/common.sh"
launch export "$@"
