#!/usr/bin/env bash
# Trains on the Ascend cards of a rank table. Usage: run_rank_table_train.sh TABLE <train.py arguments>
# With several servers in the table, NODE_RANK is this one's position among them.
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/common.sh"
[[ -f ${1:-} ]] || fail "The first argument must be a rank table file."
launch --rank_table "$1" train "${@:2}"
