/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Answers `history` and `usage`, each in one pass over the events. A user
 * learns nothing of jobs or usage that Slurm would hide. */
#include "broker/history.h"

enum {
    RECORDS_PER_MESSAGE = 200,
    EVENTS_MAX = 10000, /* in one answer */
};

/* In milliseconds. */
struct period {
    int64_t start, end;
};

static int64_t time_of(const json_t *request, const char *key, int64_t fallback)
{
    const json_t *seconds = json_object_get(request, key);

    return seconds ? CLAMP(json_integer_value(seconds), 0, UINT32_MAX) * SECOND
                   : fallback;
}

static struct period period_of(const json_t *request)
{
    return (struct period){time_of(request, "start", 0),
                           time_of(request, "end", INT64_MAX)};
}

/* Events before this time have been dropped; 0 if none has. */
static int64_t horizon(struct core *core)
{
    const struct event *oldest = g_queue_peek_head(&core->events);

    return oldest && oldest->serial > 1 ? oldest->time : 0;
}

void query_send(struct core *core, const struct peer *peer, const char *op,
                json_t *records)
{
    const size_t count = json_array_size(records);
    size_t next = 0;

    do {
        json_t *part = json_array();

        while (next < count && json_array_size(part) < RECORDS_PER_MESSAGE)
            json_array_append(part, json_array_get(records, next++));
        core->effects->send(peer->link,
                            json_pack("{s:s, s:o, s:I, s:b}", "op", op, op,
                                      part, "horizon",
                                      (json_int_t)(horizon(core) / SECOND),
                                      "more", next < count));
    } while (next < count);
    json_decref(records);
}

/* NULL, which admits everything, if the request has no such list. */
static GHashTable *set_of(const json_t *request, const char *key)
{
    const json_t *list = json_object_get(request, key);
    GHashTable *set = list ? text_table_new(nullptr) : nullptr;
    const json_t *name = nullptr;
    size_t i = 0;

    json_array_foreach (list, i, name)
        if (json_is_string(name))
            g_hash_table_add(set, (char *)json_string_value(name));
    return set;
}

static bool admits(GHashTable *set, const char *name)
{
    return !set || (name && g_hash_table_contains(set, name));
}

static bool equals(const json_t *wanted, json_int_t number)
{
    return !wanted || json_integer_value(wanted) == number;
}

/* That a device has moved is no secret, but for whom may be. */
static bool censor(const struct core *core, struct peer *peer,
                   struct event *event)
{
    if (!event->job || privacy_allows(core, peer, SECRET_JOBS, event->uid))
        return true;
    event->job = 0;
    event->uid = -1;
    event->account = nullptr;
    return event->action == ACTION_ATTACHED || event->action == ACTION_DETACHED;
}

static json_t *report_event(const struct event *event)
{
    return json_pack("{s:I, s:s, s:s?, s:s?, s:o?, s:o?, s:s?, s:s?}", "time",
                     (json_int_t)(event->time / SECOND), "action",
                     history_actions[event->action], "device", event->device,
                     "node", event->node, "job",
                     event->job ? json_integer(event->job) : nullptr, "uid",
                     event->uid < 0 ? nullptr : json_integer(event->uid),
                     "account", event->account, "reason", event->reason);
}

void query_history(struct core *core, struct peer *peer, const json_t *request)
{
    const struct period period = period_of(request);
    const guint last = CLAMP(number_of(request, "last"), 1, EVENTS_MAX);
    const json_t *job = json_object_get(request, "job");
    const json_t *uid = json_object_get(request, "uid");
    g_autoptr(GHashTable) devices = set_of(request, "devices");
    g_autoptr(GHashTable) nodes = set_of(request, "nodes");
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    json_t *events = json_array();

    for (const GList *i = core->events.tail; i && found->len < last;
         i = i->prev) {
        struct event event = *(struct event *)i->data;

        if (event.time >= period.start && event.time < period.end &&
            admits(devices, event.device) && admits(nodes, event.node) &&
            censor(core, peer, &event) && equals(job, event.job) &&
            equals(uid, event.uid))
            g_ptr_array_add(found, report_event(&event));
    }
    for (guint i = found->len; i-- > 0;)
        json_array_append_new(events, found->pdata[i]);
    query_send(core, peer, "events", events);
}

/* One user's use of one type under one account. */
struct share {
    json_int_t uid;
    const char *account, *type; /* interned */
    int64_t time;
    GHashTable *jobs;
};

static guint hash_share(const void *key)
{
    const struct share *share = key;

    return (guint)share->uid ^ g_direct_hash(share->account) ^
           g_direct_hash(share->type);
}

static gboolean equal_shares(const void *left, const void *right)
{
    const struct share *a = left;
    const struct share *b = right;

    return a->uid == b->uid && a->account == b->account && a->type == b->type;
}

static void share_free(void *share)
{
    g_hash_table_unref(((struct share *)share)->jobs);
    g_free(share);
}

static void charge(GHashTable *shares, struct period period,
                   const struct event *lease)
{
    const struct share key = {
        .uid = lease->uid, .account = lease->account, .type = lease->type};

    if (lease->time < period.start || lease->began >= period.end)
        return;
    struct share *share = g_hash_table_lookup(shares, &key);
    if (!share) {
        share = g_memdup2(&key, sizeof(key));
        share->jobs = g_hash_table_new(nullptr, nullptr);
        g_hash_table_add(shares, share);
    }
    share->time +=
        MAX(MIN(lease->time, period.end) - MAX(lease->began, period.start), 0);
    g_hash_table_add(share->jobs, GUINT_TO_POINTER(lease->job));
}

static void charge_running(const struct core *core, GHashTable *shares,
                           struct period period, const struct hold *hold)
{
    for (guint i = 0; hold->generation && i < hold->wants->len; i++) {
        const struct event lease = {
            .time = core->now,
            .began = hold->began,
            .type = g_intern_string(
                core->conf->types[hold_at(hold, i)->type].section.name),
            .account = hold->run->account,
            .job = hold->run->job,
            .uid = hold->run->uid,
        };

        charge(shares, period, &lease);
    }
}

void query_usage(struct core *core, struct peer *peer, const json_t *request)
{
    g_autoptr(GHashTable) shares =
        g_hash_table_new_full(hash_share, equal_shares, share_free, nullptr);
    struct period period = period_of(request);
    const struct share *share = nullptr;
    json_t *records = json_array();
    GHashTableIter iter;

    period.start = MAX(period.start, horizon(core));
    for (const GList *i = core->events.head; i; i = i->next)
        if (((const struct event *)i->data)->action == ACTION_RELEASED)
            charge(shares, period, i->data);
    for (size_t i = 0; i < core->conf->node_count; i++)
        FOR_EACH (struct hold, hold, core->nodes[i].holds)
            charge_running(core, shares, period, hold);
    g_hash_table_iter_init(&iter, shares);
    while (g_hash_table_iter_next(&iter, (void **)&share, nullptr))
        if (privacy_allows(core, peer, SECRET_USAGE, share->uid))
            json_array_append_new(
                records,
                json_pack("{s:I, s:s?, s:s?, s:i, s:I}", "uid", share->uid,
                          "account", share->account, "type", share->type,
                          "jobs", (int)g_hash_table_size(share->jobs),
                          "seconds", (json_int_t)(share->time / SECOND)));
    query_send(core, peer, "shares", records);
}
