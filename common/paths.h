/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the agent and the plugins meet on a node. */
#pragma once

#include <stdint.h>

#define RUN_DIR "/run/hotgres"
#define AGENT_SOCKET RUN_DIR "/agent.sock"
#define OWNER_SOCKET RUN_DIR "/owner.sock"
/* Has a file, named by its id, for each job that must give a device back. */
#define RECALL_DIR RUN_DIR "/recalled"
#define GUARD_FILE RUN_DIR "/guard.json"

#define GPUS_VARIABLE "HOTGRES_GPUS"

#define SLOT_DIR "/dev/hotgres"
#define SLOT_PREFIX SLOT_DIR "/slot"

/* A slot's number comes from its index among the node's devices in Slurm, local
 * ones included (class.h), so that a set of slots fits in a uint64_t. */
enum {
    SLOT_MAX = 64
};

#define SLOT_BIT(slot) (UINT64_C(1) << (slot))

/* Declares `slot` and visits each member of a set, lowest first. */
#define FOR_SLOTS(slot, set)                                                   \
    for (uint64_t slot##_left = (set); slot##_left;                            \
         slot##_left &= slot##_left - 1)                                       \
        for (int slot = __builtin_ctzll(slot##_left); slot >= 0; slot = -1)
