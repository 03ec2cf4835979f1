#!/usr/bin/env bash
# Trains on N ranks of this node. Usage: run_distribute_train.sh N <train.py arguments>
# NNODES, NODE_RANK, MASTER_ADDR and MASTER_PORT describe a job on several nodes.
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/common.sh"
require_count "$@"
launch --ranks "$1" train "${@:2}"
