/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which devices of each Slurm node are pool slots. `index` is Slurm's number
 * for a node, and `node` is the configuration's. */
#pragma once

#include "slurm_plugin/select/state.h"

struct layout {
    int node;        /* -1 if it is on no fabric */
    bool registered; /* slurmd has told Slurm which GPU is which */
    struct {
        int count;      /* of its own */
        uint64_t slots; /* that stand for those */
        bool numbered;  /* the class has a stretch of the node's slots */
    } local[DEVICE_CLASSES];
    time_t shunned_until;

    /* By pool type: on a fabric, its slots; off it, how many devices of its own
     * bear the type's name. */
    uint64_t *types;
};

/* After Slurm's table of nodes or the configuration has changed. */
void nodes_reset(void);

/* Catches up with nodes that have registered. */
void nodes_refresh(void);
void nodes_reread(int index);

const struct layout *nodes_layout(int index);
int nodes_index(int node); /* -1 if Slurm lacks the node */
bool nodes_have_local(enum device_class class);
bool nodes_any_pooled(bitstr_t *nodes);

/* A run has failed on the node, so for a while it is a job's last choice. */
void nodes_shun(int node);

/* A copy without the shunned nodes, which is the caller's; NULL if it has none.
 */
bitstr_t *nodes_unshunned(bitstr_t *nodes);

uint64_t layout_slots(const struct layout *layout);
int layout_type(const struct layout *layout, int slot); /* -1: not a slot */

bool gres_is_part_of_gpu(const gres_state_t *gres);
/* The class of the GRES, or of what it is a part of; -1 for any other. */
int gres_class(const gres_state_t *gres);

/* The slots that one of the GRES's bitmaps, which may be NULL, stands for. */
uint64_t layout_read(const struct layout *layout, const gres_state_t *gres,
                     bitstr_t *bitmap);

/* The layouts that nodes have registered, kept for the time after a restart
 * when jobs run on nodes that have not registered again. Both references stay
 * with their owners. Slurm's locks are not needed. */
json_t *nodes_remembered(unsigned *version);
void nodes_remember(json_t *layouts);
