/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes the changes that `hotgres` asks for. One is answered once it is
 * durable, slurmctld has acknowledged it and, for a move, the device is warm on
 * its new host. */
#include "broker/attribute.h"
#include "broker/bench.h"
#include "broker/client.h"
#include "broker/history.h"
#include "broker/lend.h"

/* These two refuse the request when they return false. */
static bool is_admin(struct core *core, const struct peer *peer)
{
    return core->effects->permits(peer->link, CORE_ROLE_ADMIN) ||
           !client_refuse(core, peer,
                          "permission denied: only root and the admins of "
                          "hotgres.conf may change the pool");
}

static bool may_change(struct core *core, const struct peer *peer)
{
    return is_admin(core, peer) &&
           (!core->store_problem ||
            !client_refuse(core, peer, "the broker cannot write its store: %s",
                           core->store_problem));
}

/* Refuses the request when it returns NULL. */
static struct device *device_to_change(struct core *core,
                                       const struct peer *peer,
                                       const json_t *message)
{
    return may_change(core, peer)
               ? client_device(core, peer, text_of(message, "device"))
               : nullptr;
}

static struct order *order_new(struct core *core, struct peer *peer,
                               struct device *device)
{
    struct order *order = g_new0(struct order, 1);

    order->task.kind = TASK_ORDER;
    order->peer = peer;
    order->device = device;
    order->epoch = core->epoch + 1;
    order->began = core->now;
    core->mirror_ack = true;
    g_ptr_array_add(core->orders, order);
    task_wake(core, &order->task);
    persist_device(core, device);
    device_touch(core, device);
    return order;
}

void order_free(void *order)
{
    g_free(((struct order *)order)->failure);
    g_free(order);
}

static bool is_trial(const json_t *message)
{
    return json_is_true(json_object_get(message, "dry_run"));
}

/* Answers a request that has passed its checks, if it is only a trial. The host
 * is where the device would go, or NULL. Each trial sees the outcome of those
 * before it on its connection. */
static bool is_dry_run(struct core *core, struct peer *peer,
                       const json_t *message, const struct device *device,
                       const struct host *host)
{
    if (!is_trial(message))
        return false;
    const struct trial trial = {device, host,
                                g_strcmp0(text_of(message, "op"), "move") != 0};
    const struct host *from = place_after(peer->trials, device);
    const struct device *victim =
        host ? place_try(&peer->trials, &trial) : nullptr;
    json_t *record = report_device(core, peer, device);

    if (from != device->host)
        json_object_set_new(record, "host",
                            from ? json_string(from->node->name) : json_null());
    peer_send(core, peer,
              json_pack("{s:s, s:o, s:s*}", "op", "done", "device", record,
                        "displaces", victim ? victim->name : nullptr));
    return true;
}

static bool on_drain(struct core *core, struct peer *peer, json_t *message,
                     struct err *)
{
    struct device *device = device_to_change(core, peer, message);
    const char *reason = text_of(message, "reason");

    if (!device)
        return true;
    if (!reason || !*reason || strlen(reason) > TEXT_MAX)
        return client_refuse(
            core, peer, "a drain needs a reason of 1 to %d bytes", TEXT_MAX);
    if (device->home && json_is_true(json_object_get(message, "unplug")))
        return client_refuse(core, peer,
                             "%s has an owner, and cannot stay unplugged",
                             device->name);
    if (is_dry_run(core, peer, message, device, nullptr))
        return true;
    if (json_is_true(json_object_get(message, "unplug")) && device->host &&
        !device->lease)
        device->unwanted = true;
    if (g_strcmp0(device->drain, reason) != 0)
        history_order(core, ACTION_DRAINED, peer, device, device->host, reason);
    const struct order *order = order_new(core, peer, device);
    if (!device->drain)
        device->drain_epoch = order->epoch;
    text_set(&device->drain, reason);
    g_message("%s is drained: %s", device->name, reason);
    return true;
}

/* A device that is not well where it is starts again from the fabric. */
static void forgive(struct core *core, struct device *device)
{
    struct sighting *sighting = device->sighting;

    if (sighting && sighting->uuid)
        device_set_uuid(core, device, sighting->uuid);
    if (sighting)
        sighting->eject_failed = false;
    text_set(&device->failure, nullptr);
    device->vanished = false;
    if (device->wiring == WIRING_PLUGGED && !device_is_granted(device) &&
        device->host->node->synced && !device->fixed &&
        (!sighting || sighting->state == SIGHTING_BROKEN))
        device_set_wiring(core, device, WIRING_LEAVING, device->host);
}

static bool on_resume(struct core *core, struct peer *peer, json_t *message,
                      struct err *)
{
    struct device *device = device_to_change(core, peer, message);

    if (!device || is_dry_run(core, peer, message, device, device->pin))
        return true;
    history_order(core, ACTION_RESUMED, peer, device, device->host,
                  text_of(message, "reason"));
    if (device->failure)
        forgive(core, device);
    text_set(&device->drain, nullptr);
    device->strikes = 0;
    order_new(core, peer, device);
    g_message("%s is resumed", device->name);
    return true;
}

static int count_immovable(const struct host *host)
{
    int count = host->foreign;

    FOR_EACH (struct device, device, host->wired)
        count += device->lease || device_pin(device) || device_anchor(device);
    return count;
}

static const char *why_not_move(const struct device *device,
                                const struct host *host)
{
    const char *reason = nullptr;

    if (device->home)
        return "it has an owner";
    if (device->lease)
        return "it is busy";
    if (device->move)
        return "it is already being moved";
    if (!host)
        return "that node is not on its fabric";
    if (device->pin && device->pin != host)
        return "it is pinned: unpin it first";
    if (!host->domain->up)
        return "its fabric is down";
    if (host->node->fencing)
        return "fence_command is running for that node";
    if (!host_is_up(host))
        return host_problem(host, true) ? host_problem(host, true)
                                        : "that node's agent is away";
    if (device->host != host && count_immovable(host) >= host->capacity)
        return "that node is full of devices that are in use";
    return device_block(device, &reason) > BLOCK_DRAINED ? reason : nullptr;
}

/* It refuses the request when it returns NULL. */
static struct node *find_node(struct core *core, const struct peer *peer,
                              const json_t *message)
{
    g_autofree char *name = nullptr;

    text_set(&name, text_of(message, "node"));
    struct node *node = node_find(core, name);
    if (!node)
        client_refuse(core, peer, "no [hosts] section has the node %s",
                      name ? name : "");
    return node;
}

static void start_move(struct core *core, struct order *order,
                       struct host *host)
{
    order->device->move = order;
    order->target = order->device->aim = host;
    device_touch(core, order->device);
    g_message("%s is to move to %s", order->device->name, host->node->name);
}

static bool on_move(struct core *core, struct peer *peer, json_t *message,
                    struct err *)
{
    struct device *device = device_to_change(core, peer, message);
    const struct node *node = device ? find_node(core, peer, message) : nullptr;

    if (!node)
        return true;
    struct host *host = host_find(node, device->stock->domain);
    const char *obstacle = why_not_move(device, host);
    if (obstacle)
        return client_refuse(core, peer, "cannot move %s to %s: %s",
                             device->name, node->name, obstacle);
    if (is_dry_run(core, peer, message, device, host))
        return true;
    history_order(core, ACTION_MOVED, peer, device, host,
                  text_of(message, "reason"));
    start_move(core, order_new(core, peer, device), host);
    return true;
}

static const char *why_not_pin(const struct core *core, const GList *trials,
                               const struct device *device,
                               const struct host *host)
{
    int pins = 0;

    if (!host)
        return "that node is not on its fabric";
    if (device->home)
        return "it has an owner";
    if (device->parent || device->functions)
        return "it is a function of a device, or has functions";
    if (device->move)
        return "it is being moved";
    FOR_EACH (struct device, other, core->devices)
        pins += other != device && other->pin == host;
    for (; trials; trials = trials->next) {
        const struct trial *trial = trials->data;

        pins += trial->pinned && trial->host == host &&
                trial->device != device && trial->device->pin != host;
    }
    return pins + host->foreign >= host->capacity
               ? "that node has no room for another pinned device"
               : nullptr;
}

/* A device that cannot move now goes as soon as it can. */
static bool on_pin(struct core *core, struct peer *peer, json_t *message,
                   struct err *)
{
    struct device *device = device_to_change(core, peer, message);
    const struct node *node = device ? find_node(core, peer, message) : nullptr;

    if (!node)
        return true;
    struct host *host = host_find(node, device->stock->domain);
    const char *obstacle = why_not_pin(
        core, is_trial(message) ? peer->trials : nullptr, device, host);
    if (obstacle)
        return client_refuse(core, peer, "cannot pin %s to %s: %s",
                             device->name, node->name, obstacle);
    if (is_dry_run(core, peer, message, device, host))
        return true;
    history_order(core, ACTION_PINNED, peer, device, host,
                  text_of(message, "reason"));
    struct order *order = order_new(core, peer, device);
    if (device->pin != host)
        device->pin_epoch = order->epoch;
    device->pin = host;
    device_drop_aim(core, device, nullptr);
    if (device_pin(device) && !why_not_move(device, host))
        start_move(core, order, host);
    return true;
}

static bool on_unpin(struct core *core, struct peer *peer, json_t *message,
                     struct err *)
{
    struct device *device = device_to_change(core, peer, message);

    if (!device || is_dry_run(core, peer, message, device, nullptr))
        return true;
    if (device->pin)
        history_order(core, ACTION_UNPINNED, peer, device, device->pin,
                      text_of(message, "reason"));
    device->pin = nullptr;
    order_new(core, peer, device);
    return true;
}

static bool on_set(struct core *core, struct peer *peer, json_t *message,
                   struct err *)
{
    struct device *device = device_to_change(core, peer, message);
    json_t *changes = json_object_get(message, "attributes");
    struct err cause;

    if (!device)
        return true;
    if (!attribute_check(core, device, ATTRIBUTE_ADMIN, changes, &cause))
        return client_refuse_for(core, peer, &cause);
    if (is_dry_run(core, peer, message, device, nullptr))
        return true;
    attribute_change(core, device, ATTRIBUTE_ADMIN, changes);
    order_new(core, peer, device);
    g_message("uid %u has changed attributes of %s", peer->uid, device->name);
    return true;
}

static bool on_bench(struct core *core, struct peer *peer, json_t *message,
                     struct err *err)
{
    struct device *device = device_to_change(core, peer, message);

    if (!device || is_dry_run(core, peer, message, device, nullptr))
        return true;
    if (!bench_record(core, device, message, err))
        return client_refuse(core, peer, "cannot record the figures of %s: %s",
                             device->name, err->text);
    peer_send(core, peer,
              json_pack("{s:s, s:o}", "op", "done", "device",
                        report_device(core, peer, device)));
    return true;
}

static bool on_fence(struct core *core, struct peer *peer, json_t *message,
                     struct err *)
{
    struct node *node =
        may_change(core, peer) ? find_node(core, peer, message) : nullptr;

    if (!node)
        return true;
    if (node->agent)
        return client_refuse(
            core, peer, "%s is not off: its agent is connected", node->name);
    json_t *names = json_array();
    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, device, node->hosts[i].wired)
            if (device->host != device->home)
                json_array_append_new(names, json_string(device->name));
    if (!json_is_true(json_object_get(message, "dry_run")))
        fence_node(core, node, peer);
    peer_send(core, peer,
              json_pack("{s:s, s:s, s:o}", "op", "fenced", "node", node->name,
                        "devices", names));
    return true;
}

static bool on_reconcile(struct core *core, struct peer *peer, json_t *message,
                         struct err *err)
{
    return !is_admin(core, peer) || reconcile_request(core, peer, message, err);
}

static bool move_is_over(struct core *core, struct order *order)
{
    struct device *device = order->device;
    const char *reason = nullptr;

    if (device->move != order)
        return true;
    if (device_is_ready(device, order->target) && !device->dirty) {
        device->used = core->now;
        device_drop_aim(core, device, nullptr);
    } else if (device_block(device, &reason) == BLOCK_TOTAL) {
        device_drop_aim(core, device, reason);
    } else if (task_due(core, &order->task,
                        order->began + core_attach_timeout(core))) {
        device_drop_aim(core, device, "it was not ready within attach_timeout");
    }
    /* Dropping the aim wakes the order again, after the device's own step. */
    return false;
}

static void answer(struct core *core, const struct order *order)
{
    if (order->target && order->failure)
        client_refuse(core, order->peer, "cannot move %s to %s%s: %s",
                      order->device->name, order->target->node->name,
                      order->device->pin ? " yet, though it is pinned" : "",
                      order->failure);
    else
        peer_send(core, order->peer,
                  json_pack("{s:s, s:o}", "op", "done", "device",
                            report_device(core, order->peer, order->device)));
}

void order_step(struct core *core, struct order *order)
{
    if (!order->acked) {
        if (core->synced && core->acked < order->epoch &&
            !task_due(core, &order->task, order->began + CONTROLLER_WAIT))
            return;
        order->acked = true;
        device_touch(core, order->device);
    }
    if (order->target && !move_is_over(core, order))
        return;
    if (order->peer)
        answer(core, order);
    task_cancel(core, &order->task);
    g_ptr_array_remove(core->orders, order);
}

const struct handler admin_handlers[] = {
    {"drain", on_drain},
    {"resume", on_resume},
    {"move", on_move},
    {"pin", on_pin},
    {"unpin", on_unpin},
    {"fence", on_fence},
    {"reconcile", on_reconcile},
    {"consent", lend_on_consent},
    {"set", on_set},
    {"bench", on_bench},
    {nullptr, nullptr},
};
