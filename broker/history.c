/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeps the last history_limit events. Each is saved with the change that it
 * tells of, and all are in memory too, so no question waits for the store. */
#include "broker/history.h"

const char *const history_actions[] = {
    "leased", "released", "aborted",   "attached", "detached", "failed",
    "back",   "drained",  "resumed",   "moved",    "pinned",   "unpinned",
    "fenced", "lent",     "reclaimed", nullptr};

static void event_free(void *data)
{
    struct event *event = data;

    text_share(&event->account, nullptr);
    g_free(event->reason);
    g_free(event);
}

void history_clear(struct core *core)
{
    g_queue_clear_full(&core->events, event_free);
}

/* Names are few and repeat, so events share them. */
static void keep(struct core *core, const struct event *event,
                 const char *reason)
{
    struct event *copy = g_memdup2(event, sizeof(*event));

    copy->device = g_intern_string(event->device);
    copy->type = g_intern_string(event->type);
    copy->node = g_intern_string(event->node);
    copy->account = nullptr;
    text_share(&copy->account, event->account);
    text_set(&copy->reason, reason);
    g_queue_push_tail(&core->events, copy);
}

static void save(struct core *core, bool remove, json_t *row)
{
    const struct store_change change = {STORE_EVENT, remove, row};

    g_array_append_val(core->changes, change);
}

static void trim(struct core *core)
{
    while (core->events.length > (guint)core->conf->broker.history_limit) {
        struct event *oldest = g_queue_pop_head(&core->events);

        save(core, true,
             json_pack("{s:I}", "serial", (json_int_t)oldest->serial));
        event_free(oldest);
    }
}

static void record(struct core *core, struct event event, const char *reason)
{
    const struct event *last = g_queue_peek_tail(&core->events);

    event.serial = last ? last->serial + 1 : 1;
    event.time = core->now;
    keep(core, &event, reason);
    last = g_queue_peek_tail(&core->events);
    core->tally.events[event.action]++;
    save(core, false,
         json_pack("{s:I, s:I, s:s, s:s?, s:s?, s:s?, s:I, s:I, s:s?, s:I,"
                   " s:s?}",
                   "serial", (json_int_t)last->serial, "time",
                   (json_int_t)last->time, "action",
                   history_actions[last->action], "device", last->device,
                   "type", last->type, "node", last->node, "job", last->job,
                   "uid", last->uid, "account", last->account, "began",
                   (json_int_t)last->began, "reason", last->reason));
    trim(core);
}

void history_restore(struct core *core, const json_t *row)
{
    const int action = text_find(history_actions, text_of(row, "action"));
    const struct event event = {
        .serial = number_of(row, "serial"),
        .time = number_of(row, "time"),
        .began = number_of(row, "began"),
        .action = action,
        .device = text_of(row, "device"),
        .type = text_of(row, "type"),
        .node = text_of(row, "node"),
        .account = text_of(row, "account"),
        .job = number_of(row, "job"),
        .uid = number_of(row, "uid"),
    };

    if (action >= 0)
        keep(core, &event, text_of(row, "reason"));
}

static int compare_serials(const void *left, const void *right, void *)
{
    const struct event *a = left;
    const struct event *b = right;

    return (a->serial > b->serial) - (a->serial < b->serial);
}

void history_start(struct core *core)
{
    g_queue_sort(&core->events, compare_serials, nullptr);
    trim(core);
}

static struct event of_device(const struct core *core, enum action action,
                              const struct device *device,
                              const struct host *host)
{
    return (struct event){
        .action = action,
        .device = device->name,
        .type = core->conf->types[device->stock->type].section.name,
        .node = host ? host->node->name : nullptr,
        .uid = -1,
    };
}

static void add_run(struct event *event, const struct run *run)
{
    event->job = run->job;
    event->uid = run->uid;
    event->account = run->account;
}

void history_device(struct core *core, enum action action,
                    const struct device *device, const char *reason)
{
    record(core, of_device(core, action, device, device->host), reason);
}

static json_int_t uid_of(const struct peer *peer)
{
    return peer && peer->vouched ? (json_int_t)peer->uid : -1;
}

void history_fence(struct core *core, const struct node *node,
                   const struct peer *peer, const char *reason)
{
    const struct event event = {
        .action = ACTION_FENCED, .node = node->name, .uid = uid_of(peer)};

    record(core, event, reason);
}

void history_order(struct core *core, enum action action,
                   const struct peer *peer, const struct device *device,
                   const struct host *host, const char *reason)
{
    struct event event = of_device(core, action, device, host);

    event.uid = uid_of(peer);
    record(core, event, reason);
}

void history_lease(struct core *core, enum action action,
                   const struct hold *hold, const struct lease *lease)
{
    struct event event = {
        .action = action,
        .device = lease->device ? lease->device->name : nullptr,
        .type = core->conf->types[lease->stock->type].section.name,
        .node = hold->node->name,
        .began = action == ACTION_RELEASED ? hold->began : 0,
    };

    add_run(&event, hold->run);
    record(core, event, nullptr);
}

void history_abort(struct core *core, const struct run *run)
{
    struct event event = {.action = ACTION_ABORTED};

    add_run(&event, run);
    record(core, event, run->failure);
}

static const char *motive(const struct device *device)
{
    if (device->host && device->host->node->fenced)
        return "after a fence";
    if (device->lease)
        return "for a job";
    if (device->move)
        return "for an administrator";
    if (device_pin(device))
        return "for its pin";
    if (introduce_is_visiting(device) && !device->failure && !device->stalled)
        return "to learn its UUID";
    if (device->aim)
        return "ahead of the next job";
    if (device->failure || device->stalled)
        return "after a fault";
    return device_drainer(device) ? "while drained" : "to make room";
}

static void record_move(struct core *core, enum action action,
                        const struct device *device, const struct host *host,
                        bool ours)
{
    struct event event = of_device(core, action, device, host);

    if (ours && device->lease)
        add_run(&event, ((struct hold *)device->lease->holds->pdata[0])->run);
    record(core, event, ours ? motive(device) : "not by hotgres");
}

void history_wiring(struct core *core, const struct device *device,
                    enum wiring wiring, const struct host *host)
{
    const bool moves = host != device->host;

    if (device->unplaced)
        return;
    if (moves && device->host && device->wiring != WIRING_ATTACHING)
        record_move(core, ACTION_DETACHED, device, device->host,
                    device->wiring == WIRING_LEAVING);
    if (wiring == WIRING_PLUGGED &&
        (moves || device->wiring == WIRING_ATTACHING))
        record_move(core, ACTION_ATTACHED, device, host, !moves);
}
