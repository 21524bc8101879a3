/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An agent for each host, each on a connection of its own. They say what real
 * ones say, and end the program if a GPU is granted twice or ejected in use. */
#include "tests/bench/crowd/crowd.h"

#include "common/net.h"

enum {
    FIRST_BUS = 0x20,
    CONNECTS_PER_TURN = 64,
};

static json_t *address_of(const struct gpu *gpu)
{
    return json_sprintf("0000:%02x:00.0", FIRST_BUS + gpu->port);
}

static struct gpu *gpu_at(const struct host *host, const json_t *message)
{
    const char *address = text_in(message, "address");
    const long port =
        strtol(address + strlen("0000:"), nullptr, 16) - FIRST_BUS;

    if (port < 0 || port >= PORTS || !host->ports[port])
        die("%s has nothing at %s", host->name, address);
    return host->ports[port];
}

void agent_report(const struct gpu *gpu)
{
    if (!gpu->host->agent)
        return;
    channel_send(gpu->host->agent,
                 json_pack("{ss so ss so so ss sb sb s{si ss}}", "op", "device",
                           "address", address_of(gpu), "pci_id", "10de:20b0",
                           "port", json_sprintf("%02x.0", gpu->port), "uuid",
                           json_sprintf("GPU-%08x-0000-4000-8000-000000000000",
                                        gpu->number),
                           "state", "ready", "clean", !gpu->granted, "arrived",
                           true, "link", "width", 16, "speed",
                           "16.0 GT/s PCIe"));
}

static void take_grant(struct host *host, json_t *grant)
{
    const char *run = text_in(grant, "run");
    json_t *slot = nullptr;
    size_t i = 0;

    if (json_object_get(host->grants, run))
        return;
    json_array_foreach (json_object_get(grant, "slots"), i, slot) {
        struct gpu *gpu = gpu_at(host, slot);

        if (gpu->granted)
            die("GPU %d was granted twice", gpu->number);
        gpu->granted = true;
    }
    json_object_set(host->grants, run, grant);
    if (crowd.granted)
        crowd.granted(run);
}

static void release(struct host *host, const char *run)
{
    const json_t *grant = json_object_get(host->grants, run);
    json_t *slot = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(grant, "slots"), i, slot) {
        gpu_at(host, slot)->granted = false;
        agent_report(gpu_at(host, slot));
    }
    channel_send(host->agent,
                 json_pack("{ss ss}", "op", "released", "run", run));
    if (json_object_del(host->grants, run) == 0 && crowd.released)
        crowd.released(run);
}

static void eject(struct gpu *gpu)
{
    if (gpu->granted)
        die("GPU %d was ejected while in use", gpu->number);
    gpu->present = false;
    channel_send(gpu->host->agent,
                 json_pack("{ss so sb}", "op", "gone", "address",
                           address_of(gpu), "ejected", true));
}

static bool on_message(struct channel *, json_t *message, void *data,
                       struct err *)
{
    struct host *host = data;
    const char *op = wire_op(message);

    if (strcmp(op, "grant") == 0)
        take_grant(host, message);
    else if (strcmp(op, "revoke") == 0)
        release(host, text_in(message, "run"));
    else if (strcmp(op, "clear") == 0)
        agent_report(gpu_at(host, message));
    else if (strcmp(op, "eject") == 0)
        eject(gpu_at(host, message));
    else if (strcmp(op, "synced") == 0)
        crowd.synced++;
    else if (!g_strv_contains(
                 (const char *[]){"claim", "rescan", "term", nullptr}, op))
        die("%s was sent %s", host->name, json_dumps(message, 0));
    return true;
}

static void on_closed(struct channel *, const char *cause, void *data)
{
    die("%s lost the broker: %s", ((struct host *)data)->name, cause);
}

struct channel *connect_broker(const struct channel_handlers *handlers,
                               void *data)
{
    const int64_t deadline = net_now() + 60000;
    struct err err;
    int fd = -1;

    while ((fd = net_connect("127.0.0.1", BROKER_PORT, deadline, &err)) < 0) {
        if (net_now() > deadline)
            die("no broker: %s", err.text);
        g_usleep(2000);
    }
    struct wire *wire = wire_new(fd, WIRE_CLIENT, nullptr, &err);
    if (!wire)
        die("%s", err.text);
    return channel_new(wire, handlers, data);
}

static void connect_agent(struct host *host)
{
    static const struct channel_handlers handlers = {.message = on_message,
                                                     .closed = on_closed};
    const char *run = nullptr;
    json_t *grant = nullptr;

    host->agent = connect_broker(&handlers, host);
    channel_send(host->agent,
                 json_pack("{ss ss ss ss}", "op", "hello", "role", "agent",
                           "node", host->name, "boot",
                           "00000000-0000-4000-8000-000000000000"));
    for (int port = 0; port < PORTS; port++)
        if (host->ports[port] && host->ports[port]->present)
            agent_report(host->ports[port]);
    json_object_foreach (host->grants, run, grant)
        channel_send(host->agent, json_incref(grant));
    channel_send(host->agent, json_pack("{ss}", "op", "synced"));
}

void agents_connect(void)
{
    for (int i = 0; i < crowd.host_count; i++) {
        connect_agent(&crowd.hosts[i]);
        if (i % CONNECTS_PER_TURN == 0)
            g_main_context_iteration(nullptr, FALSE);
    }
}

void agents_disconnect(void)
{
    for (int i = 0; i < crowd.host_count; i++)
        g_clear_pointer(&crowd.hosts[i].agent, channel_free);
    crowd.synced = 0;
}
