/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres-broker. All the events of one turn of the loop are settled together,
 * and so share one transaction. */
#include "broker/broker.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "broker/quota.h"
#include "daemon/daemon.h"

enum {
    LONG_TURN_US = 50 * 1000,
    SPARE_FILES = 1024 /* for clients, fabric calls and the store */
};

static int64_t clock_of(const struct broker *broker)
{
    return g_get_monotonic_time() / 1000 + broker->clock_offset;
}

struct core *broker_event(struct broker *broker)
{
    g_source_set_ready_time(broker->turn, 0);
    core_set_time(broker->core, clock_of(broker));
    return broker->core;
}

static gboolean take_turn(void *data)
{
    struct broker *broker = data;

    tenure_confirm(broker);
    core_set_time(broker->core, clock_of(broker));
    const int64_t began = quota_clock();
    const int64_t next = core_settle(broker->core);
    /* Saving a whole fabric leaves tens of megabytes idle in the heap. */
    if (quota_clock() - began > LONG_TURN_US)
        malloc_trim(0);
    g_source_set_ready_time(
        broker->turn,
        next == INT64_MAX ? -1 : (next - broker->clock_offset) * 1000);
    return G_SOURCE_CONTINUE;
}

static gboolean dispatch(GSource *, GSourceFunc callback, void *data)
{
    return callback(data);
}

static bool save(void *data, const struct store_change *changes, size_t count,
                 GError **error)
{
    return tenure_save(data, changes, count, error);
}

static void call(void *data, const struct core_call *request)
{
    workers_call(((struct broker *)data)->workers, request);
}

static void raise_file_limit(const struct conf *conf)
{
    struct rlimit limit = {};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        limit.rlim_cur < conf->node_count + SPARE_FILES)
        g_warning("the limit on open files is too low for %zu nodes: raise it "
                  "to %zu",
                  conf->node_count, conf->node_count + SPARE_FILES);
}

static bool start(struct broker *broker, GError **error)
{
    static const struct core_effects effects = {
        save, call, server_send, server_drop, server_permits, fencer_start};
    static GSourceFuncs turn = {.dispatch = dispatch};

    broker->clock_offset = (g_get_real_time() - g_get_monotonic_time()) / 1000;
    broker->turn = g_source_new(&turn, sizeof(GSource));
    g_source_set_callback(broker->turn, take_turn, broker, nullptr);
    g_source_attach(broker->turn, nullptr);
    if (!(broker->workers = workers_new(broker, error)) ||
        !tenure_begin(broker, error))
        return false;
    broker->core = core_new(broker->conf, &effects, broker, broker->store->term,
                            clock_of(broker));
    if (!tenure_load(broker, error) ||
        !(broker->server = server_new(broker, error)))
        return false;
    broker->exporter = exporter_new(broker);
    take_turn(broker);
    return true;
}

static void stop(struct broker *broker)
{
    fencer_kill_all(broker);
    g_clear_pointer(&broker->exporter, exporter_free);
    g_clear_pointer(&broker->server, server_free);
    g_clear_pointer(&broker->workers, workers_free);
    core_free(broker->core);
    tenure_end(broker);
    g_source_destroy(broker->turn);
    g_source_unref(broker->turn);
    conf_free(broker->conf);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = nullptr;
    struct broker broker = {
        .conf = daemon_start(argc, argv,
                             "Lease pooled devices to Slurm's jobs, and move "
                             "them between nodes.",
                             nullptr),
    };

    /* By default glibc keeps a large listing's buffers, once for each thread
     * that has made one. */
    mallopt(M_MMAP_THRESHOLD, 256 * 1024);
    mallopt(M_ARENA_MAX, 2);
    umask(S_IRWXG | S_IRWXO);
    raise_file_limit(broker.conf);
    if (start(&broker, &error)) {
        g_message("listening on port %d", broker.conf->broker.port);
        daemon_run();
    } else {
        fprintf(stderr, "%s: %s\n", g_get_prgname(), error->message);
    }
    stop(&broker);
    return service_end(!error);
}
