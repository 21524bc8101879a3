/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Makes the core's fabric calls on threads, and brings the results back to the
 * main thread. Fabrics share no threads, and a listing has one of its own, so
 * stalled calls hold up neither another fabric nor their own reading back. */
#include "broker/broker.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/eventfd.h>

enum {
    CALLS_PER_FABRIC = 128,
    THREAD_IDLE_MS = 60 * 1000,
};

struct lane {
    struct fabric *fabric;
    GThreadPool *listings, *moves;
};

struct workers {
    struct broker *broker;
    struct lane *lanes;
    GAsyncQueue *finished;
    int wakeup;
    guint source;
};

struct job {
    struct core_call call;
    struct fabric_inventory *inventory;
    char *port;
    GError *error;
};

static void job_free(void *data)
{
    struct job *job = data;

    g_clear_pointer(&job->inventory, fabric_inventory_free);
    g_clear_error(&job->error);
    g_free(job->port);
    g_free(job);
}

static void work(void *item, void *data)
{
    struct job *job = item;
    struct workers *workers = data;
    const struct core_call *call = &job->call;
    struct fabric *fabric = workers->lanes[call->fabric].fabric;

    if (call->verb == CORE_LIST)
        job->inventory = fabric_list(fabric, &job->error);
    else if (call->verb == CORE_ATTACH)
        fabric_attach(fabric, call->device, call->host, &job->port,
                      &job->error);
    else
        fabric_detach(fabric, call->device, call->host, &job->error);
    g_async_queue_push(workers->finished, job);
    eventfd_write(workers->wakeup, 1);
}

static gboolean on_finished(int fd, G_GNUC_UNUSED GIOCondition condition,
                            void *data)
{
    struct workers *workers = data;
    struct job *job = NULL;
    eventfd_t count = 0;

    eventfd_read(fd, &count);
    while ((job = g_async_queue_try_pop(workers->finished))) {
        struct core *core = broker_event(workers->broker);

        if (job->call.verb == CORE_LIST)
            core_listed(core, job->call.fabric, job->inventory, job->error);
        else
            core_called(core, &job->call, job->port, job->error);
        job_free(job);
    }
    return G_SOURCE_CONTINUE;
}

void workers_call(struct workers *workers, const struct core_call *call)
{
    const struct lane *lane = &workers->lanes[call->fabric];
    struct job *job = g_new0(struct job, 1);

    job->call = *call;
    g_thread_pool_push(call->verb == CORE_LIST ? lane->listings : lane->moves,
                       job, NULL);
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
            return NULL;
        }
        fabric_guard(lane->fabric, holds_store, broker);
        lane->listings = g_thread_pool_new(work, workers, 1, FALSE, NULL);
        lane->moves =
            g_thread_pool_new(work, workers, CALLS_PER_FABRIC, FALSE, NULL);
    }
    return workers;
}

void workers_free(struct workers *workers)
{
    for (struct lane *lane = workers->lanes; lane->fabric; lane++)
        fabric_cancel(lane->fabric);
    for (struct lane *lane = workers->lanes; lane->fabric; lane++) {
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
