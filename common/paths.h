/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the agent and the plugins meet on a node. */
#pragma once

#define RUN_DIR "/run/hotgres"
#define AGENT_SOCKET RUN_DIR "/agent.sock"
#define GUARD_FILE RUN_DIR "/guard.json"

#define SLOT_DIR "/dev/hotgres"
#define SLOT_PREFIX SLOT_DIR "/slot"

/* A slot's number is its index among the node's GPUs in Slurm, local ones
 * included, so that a set of slots fits in a uint64_t. */
enum {
    SLOT_MAX = 64
};
