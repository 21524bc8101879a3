/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a rank's link and another's service say to each other. A request gets
 * one reply of its own kind, and each lane has one request under way. */
#pragma once

#include <stdint.h>

enum {
    RANKS_MAX = 256,
    PATCH_BYTES = 64,
    INBOX_PATCHES = 1024,
};

enum message_kind {
    MESSAGE_PING,
    MESSAGE_MERGE,  /* `number` patches are in the sender's inbox */
    MESSAGE_LOCK,   /* answered when the sender has lock `number` */
    MESSAGE_UNLOCK, /* likewise of lock `number` */
    MESSAGE_GATHER, /* to rank 0, and answered with all ranks' votes */
};

enum collective {
    COLLECTIVE_BARRIER,
    COLLECTIVE_ALLOC,
    COLLECTIVE_FREE,
    COLLECTIVE_LEAVE,
    COLLECTIVES,
};

/* A rank's part in a collective call. */
struct vote {
    uint32_t collective;
    int32_t error;
    uint64_t first, second;
};

struct message {
    uint32_t kind, number;
    struct vote votes[];
};

#define MESSAGE_SIZE(count)                                                    \
    (sizeof(struct message) + (count) * sizeof(struct vote))

/* Bit N of the mask says that byte N has changed. */
struct patch {
    uint64_t address, mask;
    uint8_t bytes[PATCH_BYTES];
};

#define INBOX_SIZE (INBOX_PATCHES * sizeof(struct patch))
