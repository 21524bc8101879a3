/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Makes the core's fabric calls on threads, and brings the results back to the
 * main thread. Fabrics share no threads, and a listing has one of its own, so
 * stalled calls hold up neither another fabric nor their own reading back.
 *
 * Where a fabric makes one transaction at a time, all changes that wait go into
 * the next. To the core they are calls in flight from the start, and each
 * request is still permitted only at the moment that it leaves. */
#include "broker/broker.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/eventfd.h>

enum {
    CALLS_PER_FABRIC = 128,
    THREAD_IDLE_MS = 60 * 1000,
    /* A transaction waits for changes that are close behind: until none has
     * come for an eighth of the last one's time, or for four such lulls. */
    LULL_SHARE = 8,
    LULLS_MAX = 4,
    LULL_FIRST_MS = 50,
    LULL_MAX_MS = 1000,
};

struct lane {
    struct fabric *fabric;
    GThreadPool *listings, *moves;
    /* For a fabric that merges. */
    struct job *waiting; /* or NULL */
    int64_t waiting_since;
    bool busy;
    guint timer;
    int lull_ms;
};

struct workers {
    struct broker *broker;
    struct lane *lanes;
    GAsyncQueue *finished;
    int wakeup;
    guint source;
};

/* A listing, or changes that are made together. */
struct job {
    int fabric;
    GPtrArray *changes; /* empty for a listing */
    struct fabric_inventory *inventory;
    GError *error;
    int64_t took_ms;
};

static void change_free(void *data)
{
    struct fabric_change *change = data;

    g_clear_error(&change->error);
    g_free(change->port);
    g_free(change);
}

static struct job *job_new(int fabric)
{
    struct job *job = g_new0(struct job, 1);

    job->fabric = fabric;
    job->changes = g_ptr_array_new_with_free_func(change_free);
    return job;
}

static void job_free(void *data)
{
    struct job *job = data;

    g_clear_pointer(&job->inventory, fabric_inventory_free);
    g_clear_error(&job->error);
    g_ptr_array_unref(job->changes);
    g_free(job);
}

static void work(void *item, void *data)
{
    struct job *job = item;
    struct workers *workers = data;
    struct fabric *fabric = workers->lanes[job->fabric].fabric;
    const int64_t began = g_get_monotonic_time();

    if (job->changes->len == 0)
        job->inventory = fabric_list(fabric, &job->error);
    else
        fabric_apply(fabric, (struct fabric_change **)job->changes->pdata,
                     job->changes->len);
    job->took_ms = (g_get_monotonic_time() - began) / 1000;
    g_async_queue_push(workers->finished, job);
    eventfd_write(workers->wakeup, 1);
}

static gboolean begin_transaction(void *data)
{
    struct lane *lane = data;

    lane->timer = 0;
    lane->busy = true;
    g_thread_pool_push(lane->moves, g_steal_pointer(&lane->waiting), nullptr);
    return G_SOURCE_REMOVE;
}

static void await_lull(struct lane *lane)
{
    const int64_t now_ms = g_get_monotonic_time() / 1000;

    if (lane->busy || !lane->waiting)
        return;
    if (!lane->timer)
        lane->waiting_since = now_ms;
    else if (now_ms - lane->waiting_since >=
             (int64_t)lane->lull_ms * (LULLS_MAX - 1))
        return;
    g_clear_handle_id(&lane->timer, g_source_remove);
    lane->timer = g_timeout_add(lane->lull_ms, begin_transaction, lane);
}

static void report_changes(struct core *core, struct lane *lane,
                           const struct job *job)
{
    for (guint i = 0; i < job->changes->len; i++) {
        const struct fabric_change *change = job->changes->pdata[i];
        const struct core_call call = {
            change->attach ? CORE_ATTACH : CORE_DETACH, job->fabric,
            change->device, change->host};

        core_called(core, &call, change->port, change->error);
    }
    lane->busy = false;
    lane->lull_ms = (int)CLAMP(job->took_ms / LULL_SHARE, 1, LULL_MAX_MS);
    await_lull(lane);
}

static gboolean on_finished(int fd, GIOCondition, void *data)
{
    struct workers *workers = data;
    struct job *job = nullptr;
    eventfd_t count = 0;

    eventfd_read(fd, &count);
    while ((job = g_async_queue_try_pop(workers->finished))) {
        struct core *core = broker_event(workers->broker);

        if (job->changes->len == 0)
            core_listed(core, job->fabric, job->inventory, job->error);
        else
            report_changes(core, &workers->lanes[job->fabric], job);
        job_free(job);
    }
    return G_SOURCE_CONTINUE;
}

void workers_call(struct workers *workers, const struct core_call *call)
{
    struct lane *lane = &workers->lanes[call->fabric];
    const struct fabric_change change = {.attach = call->verb == CORE_ATTACH,
                                         .device = call->device,
                                         .host = call->host};

    if (call->verb == CORE_LIST) {
        g_thread_pool_push(lane->listings, job_new(call->fabric), nullptr);
        return;
    }
    if (!lane->waiting)
        lane->waiting = job_new(call->fabric);
    g_ptr_array_add(lane->waiting->changes, g_memdup2(&change, sizeof(change)));
    if (fabric_merges(lane->fabric))
        await_lull(lane);
    else
        g_thread_pool_push(lane->moves, g_steal_pointer(&lane->waiting),
                           nullptr);
}

static bool holds_store(void *broker)
{
    return store_is_held(((struct broker *)broker)->store);
}

struct workers *workers_new(struct broker *broker, GError **error)
{
    struct workers *workers = g_new0(struct workers, 1);

    workers->broker = broker;
    workers->lanes = g_new0(struct lane, broker->conf->fabric_count + 1);
    workers->finished = g_async_queue_new_full(job_free);
    workers->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (workers->wakeup < 0)
        g_error("eventfd: %s", g_strerror(errno));
    workers->source =
        g_unix_fd_add(workers->wakeup, G_IO_IN, on_finished, workers);
    g_thread_pool_set_max_unused_threads(CALLS_PER_FABRIC);
    g_thread_pool_set_max_idle_time(THREAD_IDLE_MS);
    for (size_t i = 0; i < broker->conf->fabric_count; i++) {
        struct lane *lane = &workers->lanes[i];

        lane->fabric = fabric_new(broker->conf, (int)i, error);
        if (!lane->fabric) {
            workers_free(workers);
            return nullptr;
        }
        fabric_guard(lane->fabric, holds_store, broker);
        fabric_take_charge(lane->fabric);
        lane->lull_ms = LULL_FIRST_MS;
        lane->listings = g_thread_pool_new(work, workers, 1, FALSE, nullptr);
        lane->moves =
            g_thread_pool_new(work, workers, CALLS_PER_FABRIC, FALSE, nullptr);
    }
    return workers;
}

void workers_free(struct workers *workers)
{
    for (struct lane *lane = workers->lanes; lane->fabric; lane++)
        fabric_cancel(lane->fabric);
    for (struct lane *lane = workers->lanes; lane->fabric; lane++) {
        g_clear_handle_id(&lane->timer, g_source_remove);
        g_clear_pointer(&lane->waiting, job_free);
        g_thread_pool_free(lane->listings, FALSE, TRUE);
        g_thread_pool_free(lane->moves, FALSE, TRUE);
        fabric_free(lane->fabric);
    }
    g_source_remove(workers->source);
    close(workers->wakeup);
    g_async_queue_unref(workers->finished);
    g_free(workers->lanes);
    g_free(workers);
}
