/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A peer's first message settles its role for good, and it can reach only that
 * role's handlers. What is sent to it waits here for the next save. */
#include "broker/client.h"
#include "broker/circuits/circuits.h"
#include "broker/lend.h"

#include "common/wire.h"

struct peer *core_connect(struct core *, void *link)
{
    struct peer *peer = g_new0(struct peer, 1);

    peer->link = link;
    peer->outbox = json_array();
    return peer;
}

static void stop_talking(struct core *core, struct peer *peer)
{
    if (peer->talking.data)
        g_queue_unlink(&core->talking, &peer->talking);
    peer->talking.data = nullptr;
}

void core_disconnect(struct core *core, struct peer *peer)
{
    lend_forget(core, peer);
    element_leave(core, peer->element);
    if (peer->kind == PEER_AGENT)
        agent_leave(core, peer->node);
    else if (peer->kind == PEER_CONTROLLER)
        controller_leave(core);
    FOR_EACH (struct order, order, core->orders)
        if (order->peer == peer)
            order->peer = nullptr;
    reconcile_forget(core, peer);
    stop_talking(core, peer);
    json_decref(peer->outbox);
    g_list_free_full(peer->trials, g_free);
    g_free(peer);
}

void peer_send(struct core *core, struct peer *peer, json_t *message)
{
    json_array_append_new(peer->outbox, message);
    if (peer->talking.data)
        return;
    peer->talking.data = peer;
    g_queue_push_tail_link(&core->talking, &peer->talking);
}

void peer_flush(struct core *core, struct peer *peer)
{
    json_t *message = nullptr;
    size_t i = 0;

    json_array_foreach (peer->outbox, i, message)
        core->effects->send(peer->link, json_incref(message));
    json_array_clear(peer->outbox);
    stop_talking(core, peer);
}

bool peer_unpack(json_t *message, struct err *err, const char *format, ...)
{
    json_error_t error;
    va_list args;

    va_start(args, format);
    const int status = json_vunpack_ex(message, &error, 0, format, args);
    va_end(args);
    return status == 0 || err_set(err, "%s", error.text);
}

static void replace(struct core *core, struct peer *old)
{
    if (!old)
        return;
    void *link = old->link;

    core_disconnect(core, old);
    core->effects->drop(link, "replaced by a newer connection");
}

static bool hello_agent(struct core *core, struct peer *peer, json_t *message,
                        struct err *err)
{
    const char *name = nullptr;
    const char *boot = nullptr;

    if (!core->effects->permits(peer->link, CORE_ROLE_AGENT))
        return err_set(err, "only root may act as an agent");
    if (!peer_unpack(message, err, "{s:s, s:s}", "node", &name, "boot", &boot))
        return false;
    struct node *node = node_find(core, name);
    if (!node)
        return err_set(err, "no [hosts] section has the node %s", name);
    replace(core, node->agent);
    peer->kind = PEER_AGENT;
    peer->node = node;
    node->agent = peer;
    /* It has heard of this term, or a later one, from another broker. */
    if (!node->met && number_of(message, "term") >= core->term)
        inventory_distrust(core);
    node->met = true;
    fence_lift(node);
    text_set(&node->boot, boot);
    return true;
}

static bool hello_switch(struct core *core, struct peer *peer, json_t *message,
                         struct err *err)
{
    const char *name = nullptr;

    if (!core->effects->permits(peer->link, CORE_ROLE_AGENT))
        return err_set(err, "only root may act as an agent");
    if (!peer_unpack(message, err, "{s:s}", "node", &name))
        return false;
    struct element *element = element_find(core, name);
    if (!element || node_find(core, name))
        return err_set(err, "%s is no [switch] with a driver and a cable",
                       name);
    replace(core, element->peer);
    peer->kind = PEER_SWITCH;
    element_join(core, element, peer);
    peer_send(core, peer, json_pack("{s:s}", "op", "synced"));
    return true;
}

static bool hello(struct core *core, struct peer *peer, json_t *message,
                  struct err *err)
{
    const char *role = text_of(message, "role");

    if (g_strcmp0(role, "agent") == 0)
        return hello_agent(core, peer, message, err);
    if (g_strcmp0(role, "switch") == 0)
        return hello_switch(core, peer, message, err);
    if (g_strcmp0(role, "controller") != 0)
        return err_set(err, "the role must be agent, switch or controller");
    if (!core->effects->permits(peer->link, CORE_ROLE_CONTROLLER))
        return err_set(err, "only root and %s may act as the controller",
                       core->conf->broker.slurm_user);
    replace(core, core->controller);
    peer->kind = PEER_CONTROLLER;
    core->controller = peer;
    /* It has had a mirror of this term, or a later one, from another broker. */
    if (core->session++ == 0 &&
        number_of(message, "epoch") >> EPOCH_BITS >= core->term)
        inventory_distrust(core);
    privacy_learn(core, message);
    return true;
}

bool core_receive(struct core *core, struct peer *peer, json_t *message,
                  struct err *err)
{
    static const struct {
        const char *name;
        const struct handler *handlers[2];
    } kinds[] = {
        [PEER_CLIENT] = {"a client", {client_handlers, admin_handlers}},
        [PEER_AGENT] = {"an agent", {agent_handlers}},
        [PEER_SWITCH] = {"a switch", {switch_handlers}},
        [PEER_CONTROLLER] = {"the controller", {controller_handlers}},
    };
    const char *op = wire_op(message);

    if (peer->kind == PEER_NEW) {
        if (strcmp(op, "hello") == 0)
            return hello(core, peer, message, err) ||
                   err_prefix(err, "hello: ");
        peer->kind = PEER_CLIENT;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(kinds->handlers); i++)
        for (const struct handler *h = kinds[peer->kind].handlers[i];
             h && h->op; h++)
            if (strcmp(h->op, op) == 0)
                return h->handle(core, peer, message, err) ||
                       err_prefix(err, "%s: ", op);
    return err_set(err, "%s may not send %s", kinds[peer->kind].name, op);
}
