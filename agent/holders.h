/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds the processes that have devices open or mapped. It may block behind a
 * process that hangs in a driver, and is fit for WORK_THREAD. */
#pragma once

#include "agent/vendor.h"

enum holders_scope {
    HOLDERS_USERS,   /* neither root nor the vendor's daemon */
    HOLDERS_FOREIGN, /* not the vendor's daemon */
    HOLDERS_ALL,
};

/* The users that a device was open to since it was last found free. */
struct holders_users {
    uid_t uids[16];
    size_t count; /* more than fit: anyone */
};

void holders_add_user(struct holders_users *users, uid_t uid);

struct holders_query {
    struct pci pci;
    struct devnodes nodes;
    const struct vendor_daemon *daemon; /* or NULL */
    enum holders_scope scope;
    int agent; /* its children and theirs do not count */
    /* A descriptor that waits in a socket cannot be examined, so any counts if
     * one of these users has the socket. */
    struct holders_users users;
    /* A mapping outlives an unplug, and then shows whichever device is given
     * the same addresses. So for a device that has just come, a mapping of a
     * removed node in this range counts too. Major 0: none. */
    struct minor_range leftovers;
    /* Unless 0, neither this user nor the system's accounts count: a desktop
     * keeps its GPU open. */
    uid_t owner;

    /* The answer: the first holder, if pid is not 0. */
    int pid;
    char holder[192];
    bool daemon_holds;
    bool user_holds; /* it surely has the device, and is of one of `users` */
};

/* Answers all queries, which share a root, in one pass over /proc. */
bool holders_find(struct holders_query *queries, size_t count, struct err *err);

/* The same as a piece of work, whose block is a batch. */
struct holders_batch {
    size_t count;
    struct holders_query queries[];
};

size_t holders_batch_size(size_t count);
bool holders_find_batch(void *block, struct err *err);
