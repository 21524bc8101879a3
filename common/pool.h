/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pool as slurmctld counts it: the broker's mirror, and the slots that
 * jobs hold. No I/O and no locking. Nodes, ports, fabrics and types are indices
 * in the configuration. A group is one fabric's devices of one type. */
#pragma once

#include <jansson.h>

#include "common/conf.h"
#include "common/paths.h"

enum pool_view {
    POOL_NOW,   /* what no job holds */
    POOL_LATER, /* what is usable once jobs end */
    POOL_EVER,  /* all that is known; what is unknown has no bounds */
};

enum {
    POOL_UNBOUNDED = 1 << 24
};

struct pool;

/* The configuration must outlive the pool. NULL when out of memory. */
struct pool *pool_new(const struct conf *conf);
void pool_free(struct pool *pool);

size_t pool_group_count(const struct pool *pool);
int pool_group(const struct pool *pool, int port, int type);

/* Applies a `mirror` message, passing over records that the configuration does
 * not know. True if it may have made room for a job. */
bool pool_update(struct pool *pool, json_t *mirror);

/* While the broker is away, the pool has room only in POOL_EVER. */
void pool_set_live(struct pool *pool, bool live);

/* What POOL_EVER rests on, as a mirror that is the caller's; and a count that
 * rises when that changes. */
json_t *pool_inventory(const struct pool *pool);
unsigned pool_inventory_version(const struct pool *pool);

/* A slot takes one device however many jobs hold it. A port of -1 stands for
 * the one that has its lease, or else the first with that type. */
void pool_hold(struct pool *pool, int node, int slot, int type, int port);
void pool_release(struct pool *pool, int node, int slot);
uint64_t pool_held(const struct pool *pool, int node);

/* Where a held slot's device comes from. Its group is -1 if the device will not
 * be usable on every node when the slot is released. */
int pool_slot_holders(const struct pool *pool, int node, int slot);
int pool_slot_type(const struct pool *pool, int node, int slot);
int pool_slot_port(const struct pool *pool, int node, int slot);
int pool_slot_group(const struct pool *pool, int node, int slot);

/* Idle devices that are plugged into the node. */
int pool_warm(const struct pool *pool, int node, int type);

/* The group's usable devices that only one node each can get. */
int pool_pinned(const struct pool *pool, int group);

/* Those of the group's devices in POOL_EVER that only a borrower can get. */
int pool_owned(const struct pool *pool, int group);

/* Fills room[group] with the devices that a job could get on any node. */
void pool_room(const struct pool *pool, enum pool_view view, int *room);

/* How many more devices the port's host can take. */
int pool_port_room(const struct pool *pool, enum pool_view view, int port);

struct pool_share {
    int port, type, count;
    int pinned; /* of the count; these take nothing from the room */
};

/* Devices set aside for one job. The caller owns both arrays; `shares` needs
 * one entry per port and type. */
struct pool_claim {
    enum pool_view view;
    int *room;
    struct pool_share *shares;
    size_t count;

    /* By port and then type, devices that only that port can get. They stand
     * in for the mirror's pinned ones. NULL for a job without wishes. */
    const int *own;
};

/* Takes up to `count` devices for a node out of the claim's room, and returns
 * how many it got. Take all of one node's types before the next node's. */
int pool_take(const struct pool *pool, struct pool_claim *claim, int node,
              int type, int count);

/* Gives back every share. */
void pool_claim_reset(const struct pool *pool, struct pool_claim *claim);
