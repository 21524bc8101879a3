/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A turn is a name in one list: few are held at a time. */
#include "broker/fabric/turns.h"

struct turn {
    const void *scope;
    char *name;
};

static GMutex lock;
static GCond freed;
static GSList *turns;

static int compare(const void *left, const void *right)
{
    const turn *a = left;
    const turn *b = right;

    return a->scope != b->scope || g_ascii_strcasecmp(a->name, b->name) != 0;
}

turn *turn_take(const void *scope, const char *name, int64_t deadline)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    const turn wanted = {scope, (char *)name};

    while (g_slist_find_custom(turns, &wanted, compare))
        if (!g_cond_wait_until(&freed, &lock, deadline))
            return nullptr;
    turn *held = g_new(turn, 1);
    *held = (turn){scope, g_strdup(name)};
    turns = g_slist_prepend(turns, held);
    return held;
}

void turn_free(turn *held)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    turns = g_slist_remove(turns, held);
    g_cond_broadcast(&freed);
    g_free(held->name);
    g_free(held);
}
