/* SPDX-License-Identifier: GPL-2.0-or-later */
/* slurmctld's side. Runs start on a schedule that does not wait for the broker,
 * and each one's time counts from when it was due, so a stall counts in full.
 */
#include "tests/bench/crowd/crowd.h"

enum {
    HOLD_MS = 100,
    COLD_EVERY = 50, /* so often, a run needs one GPU more than its host has */
};

struct run {
    struct host *host;
    int64_t due;
};

static struct channel *channel;
static GHashTable *runs; /* by name, until released */
static GArray *waits;
static json_t *fabrics_up; /* by name */
static bool mirrored;
static json_int_t epoch;
static int jobs, ungranted;
static struct {
    int started, count, per_second;
    int64_t began;
    GRand *random;
} plan;

static int standing_slots(void)
{
    return crowd.gpu_count / crowd.host_count / 2;
}

static void announce(const char *name, int job, const struct host *host,
                     int first, int count)
{
    json_t *slots = json_array();

    for (int slot = first; slot < first + count; slot++)
        json_array_append_new(slots, json_integer(slot));
    channel_send(channel,
                 json_pack("{ss ss si si sI s[{ss ss so so}]}", "op", "run",
                           "run", name, "job", job, "uid", 1000 + job % 50,
                           "epoch", epoch, "demand", "node", host->name, "type",
                           "a100", "fabric", json_sprintf("f%d", host->fabric),
                           "slots", slots));
}

static gboolean end_run(void *name)
{
    channel_send(channel, json_pack("{ss ss}", "op", "stop", "run", name));
    channel_send(channel, json_pack("{ss ss}", "op", "end", "run", name));
    return G_SOURCE_REMOVE;
}

static void on_granted(const char *name)
{
    struct run *run = nullptr;
    void *key = nullptr;

    ungranted--;
    if (!g_hash_table_lookup_extended(runs, name, &key, (void **)&run))
        return;
    const double ms = (double)(g_get_monotonic_time() - run->due) / 1000;
    g_array_append_val(waits, ms);
    g_timeout_add(plan.count > 1 ? HOLD_MS : 0, end_run, key);
}

static void on_released(const char *name)
{
    const struct run *run = g_hash_table_lookup(runs, name);

    if (!run)
        die("the standing run %s was revoked", name);
    run->host->leasing = false;
    g_hash_table_remove(runs, name);
}

static int slots_for(const struct host *host)
{
    int wired = 0;

    for (int port = 0; port < PORTS; port++)
        wired += host->ports[port] != nullptr;
    return plan.started % COLD_EVERY == COLD_EVERY - 1 && wired < PORTS
               ? wired - standing_slots() + 1
               : 1;
}

/* With every host busy the rest wait, and are late. */
static gboolean start_due_runs(void *)
{
    for (; plan.started < plan.count; plan.started++) {
        const int64_t due = plan.began + (int64_t)plan.started *
                                             G_USEC_PER_SEC / plan.per_second;
        struct run run = {.due = due};

        if (due > g_get_monotonic_time() ||
            (int)g_hash_table_size(runs) == crowd.host_count)
            return G_SOURCE_CONTINUE;
        while (!run.host || run.host->leasing)
            run.host =
                &crowd
                     .hosts[g_rand_int_range(plan.random, 0, crowd.host_count)];
        char *name = g_strdup_printf("%d.0.1700000000", ++jobs);
        run.host->leasing = true;
        ungranted++;
        announce(name, jobs, run.host, standing_slots(), slots_for(run.host));
        g_hash_table_insert(runs, name, g_memdup2(&run, sizeof(run)));
    }
    return G_SOURCE_REMOVE;
}

GArray *controller_lease(int count, int per_second)
{
    waits = g_array_new(FALSE, FALSE, sizeof(double));
    plan.started = 0;
    plan.count = count;
    plan.per_second = per_second;
    plan.began = g_get_monotonic_time();
    g_timeout_add(1, start_due_runs, nullptr);
    RUN_WHILE(plan.started < count || g_hash_table_size(runs) > 0);
    return g_steal_pointer(&waits);
}

static bool on_message(struct channel *, json_t *message, void *, struct err *)
{
    json_t *fabric = nullptr;
    size_t i = 0;

    if (strcmp(wire_op(message), "term") == 0)
        return true;
    if (strcmp(wire_op(message), "mirror") != 0)
        die("slurmctld was sent %s", json_dumps(message, 0));
    json_array_foreach (json_object_get(message, "fabrics"), i, fabric)
        if (json_is_true(json_object_get(fabric, "up")))
            json_object_set(fabrics_up, text_in(fabric, "name"), json_true());
    epoch = json_integer_value(json_object_get(message, "epoch"));
    mirrored |= !json_is_true(json_object_get(message, "more"));
    if (json_is_true(json_object_get(message, "ack")))
        channel_send(channel,
                     json_pack("{ss sI}", "op", "ack", "epoch", epoch));
    return true;
}

static void on_closed(struct channel *, const char *cause, void *)
{
    die("slurmctld lost the broker: %s", cause);
}

void controller_connect(void)
{
    static const struct channel_handlers handlers = {.message = on_message,
                                                     .closed = on_closed};

    if (!runs) {
        runs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        fabrics_up = json_object();
        plan.random = g_rand_new();
        jobs = ungranted = crowd.host_count;
        crowd.granted = on_granted;
        crowd.released = on_released;
    }
    channel = connect_broker(&handlers, nullptr);
    channel_send(channel,
                 json_pack("{ss ss}", "op", "hello", "role", "controller"));
    for (int i = 0; i < crowd.host_count; i++) {
        g_autofree char *name = g_strdup_printf("%d.0.1700000000", i + 1);

        announce(name, i + 1, &crowd.hosts[i], 0, standing_slots());
    }
    channel_send(channel, json_pack("{ss}", "op", "synced"));
}

void controller_disconnect(void)
{
    g_clear_pointer(&channel, channel_free);
    mirrored = false;
    json_object_clear(fabrics_up);
}

bool controller_is_waiting(void)
{
    return ungranted > 0 || !mirrored ||
           (int)json_object_size(fabrics_up) < crowd.fabric_count;
}
