/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lets one transaction run at a time in each fabric. The changes of all threads
 * that have come meanwhile go into the next, which one of them makes. */
#include "broker/fabric/driver.h"

enum stage {
    STAGE_WAITING,
    STAGE_SENDING,
    STAGE_DONE,
};

/* One caller's changes. */
struct party {
    const struct fabric *fabric;
    struct fabric_change *const *changes;
    size_t count;
    enum stage stage;
};

static GMutex lock;
static GCond finished;
static GQueue parties = G_QUEUE_INIT; /* of all fabrics, the oldest first */

static bool is_busy(const struct fabric *fabric)
{
    for (const GList *i = parties.head; i; i = i->next) {
        const struct party *party = i->data;

        if (party->fabric == fabric && party->stage == STAGE_SENDING)
            return true;
    }
    return false;
}

/* Takes the fabric's parties to the next stage, and returns their changes. */
static GPtrArray *advance(const struct fabric *fabric, enum stage from)
{
    GPtrArray *changes = g_ptr_array_new();

    for (const GList *i = parties.head; i; i = i->next) {
        struct party *party = i->data;

        if (party->fabric != fabric || party->stage != from)
            continue;
        party->stage = from + 1;
        for (size_t k = 0; k < party->count; k++)
            g_ptr_array_add(changes, party->changes[k]);
    }
    return changes;
}

static void send_waiting(const struct fabric *fabric)
{
    g_autoptr(GPtrArray) changes = advance(fabric, STAGE_WAITING);

    g_mutex_unlock(&lock);
    transaction_run(fabric, (struct fabric_change **)changes->pdata,
                    changes->len);
    g_mutex_lock(&lock);
    g_ptr_array_unref(advance(fabric, STAGE_SENDING));
    g_cond_broadcast(&finished);
}

void merge_run(const struct fabric *fabric,
               struct fabric_change *const *changes, size_t count)
{
    const int64_t deadline = fabric_deadline(fabric);
    struct party party = {fabric, changes, count, STAGE_WAITING};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    bool in_time = true;

    g_queue_push_tail(&parties, &party);
    while (in_time && party.stage == STAGE_WAITING)
        if (is_busy(fabric))
            in_time = g_cond_wait_until(&finished, &lock, deadline);
        else
            send_waiting(fabric);
    while (party.stage == STAGE_SENDING)
        g_cond_wait(&finished, &lock);
    g_queue_remove(&parties, &party);
    for (size_t i = 0; party.stage == STAGE_WAITING && i < count; i++)
        fabric_fail(&changes[i]->error, FABRIC_ERROR_DOWN,
                    "not sent: the changes before it took over %d s",
                    fabric->section->timeout);
}
