#!/usr/bin/env bash
# Trains on one device. Usage: run_standalone_train.sh <train.py arguments>
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/common.sh"
launch train "$@"
