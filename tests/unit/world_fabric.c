/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The world's fabric. Like ExpEther's, a call is checked when it is sent and
 * lands blindly later, even if its caller has given up or died. */
#include "tests/unit/world.h"

int wired_count(int node)
{
    int count = 0;

    for (int u = 0; u < world.unit_count; u++)
        count += world.units[u].wired == node;
    return count;
}

static bool port_is_taken(int node, int port)
{
    for (int u = 0; u < world.unit_count; u++)
        if (world.units[u].wired == node && world.units[u].port == port)
            return true;
    return false;
}

void unit_rewire(int u, int node)
{
    struct unit *unit = &world.units[u];
    int port = 0;

    if (unit->present)
        unit_leave(u, false);
    unit->wired = NOWHERE;
    while (node != NOWHERE && port_is_taken(node, port))
        port++;
    unit->wired = node;
    unit->port = port;
    unit->let_go = false;
}

static char *port_of(const struct unit *unit)
{
    return unit->wired == NOWHERE || world.no_ports || world.portless
               ? nullptr
               : g_strdup_printf("%02x.0", unit->port);
}

static char *id_of(char kind, int index)
{
    return index == NOWHERE ? nullptr : g_strdup_printf("%c%d", kind, index);
}

static void free_host(void *host)
{
    g_free(((struct fabric_host *)host)->id);
    g_free(host);
}

static void free_device(void *data)
{
    struct fabric_device *device = data;

    g_free(device->id);
    g_free(device->host);
    g_free(device->port);
    g_free(device->parent);
    g_free(device);
}

static struct fabric_inventory *take_snapshot(void)
{
    struct fabric_inventory *all = g_new0(struct fabric_inventory, 1);

    all->portless = world.portless;
    all->width = world.width;
    all->hosts = g_ptr_array_new_with_free_func(free_host);
    all->devices = g_ptr_array_new_with_free_func(free_device);
    for (int n = 0; n < NODES; n++) {
        const struct fabric_host host = {.id = id_of('h', n),
                                         .limit = world.limit};

        g_ptr_array_add(all->hosts, g_memdup2(&host, sizeof(host)));
    }
    for (int u = 0; u < world.unit_count; u++) {
        const struct unit *unit = &world.units[u];

        if (unit->unlisted)
            continue;
        const struct fabric_device device = {
            .id = id_of('d', u),
            .pci_id = unit->pci_id,
            .host = id_of('h', unit->wired),
            .port = port_of(unit),
            .parent = id_of('d', unit->parent),
        };
        g_ptr_array_add(all->devices, g_memdup2(&device, sizeof(device)));
    }
    return all;
}

void call_free(void *data)
{
    struct call *call = data;

    g_clear_pointer(&call->snapshot, fabric_inventory_free);
    g_free(call);
}

void fabric_take_call(const struct core_call *request)
{
    struct call *call = g_new0(struct call, 1);

    call->request = *request;
    if (request->verb != CORE_LIST) {
        call->unit = request->device[1] - '0';
        call->node = request->host[1] - '0';
    }
    g_ptr_array_add(world.calls, call);
}

static void land_attach(int u, int node)
{
    const struct unit *unit = &world.units[u];

    if (unit->wired == node)
        return;
    REQUIRE(unit->wired == NOWHERE, "d%d was given to a second host", u);
    REQUIRE(wired_count(node) < world.limit, "n%d got one too many", node + 1);
    for (int i = 0; i < world.unit_count; i++)
        REQUIRE(world.units[i].wired == NOWHERE ||
                    (world.units[i].parent != u && unit->parent != i),
                "d%d was attached beside its rival d%d", u, i);
    world.attaches++;
    unit_rewire(u, node);
}

static void land_detach(int u, int node)
{
    const struct unit *unit = &world.units[u];

    if (unit->wired == NOWHERE)
        return;
    REQUIRE(unit->wired == node, "a late detach took d%d from its next host",
            u);
    REQUIRE(!unit->present, "d%d was pulled from a host that had it", u);
    world.detaches++;
    unit_rewire(u, NOWHERE);
}

void call_abandon(struct call *call)
{
    if (call->request.verb == CORE_LIST || !call->sent || call->landed) {
        g_ptr_array_remove(world.calls, call);
    } else if (!call->answered) {
        call->answered = true;
        call->bound = world.now + CALL_TIMEOUT;
    }
}

static void answer(struct call *call, const GError *error)
{
    g_autofree char *port = port_of(&world.units[call->unit]);

    if (call->request.verb == CORE_LIST)
        core_listed(world.core, 0, call->snapshot, error);
    else
        core_called(world.core, &call->request, port, error);
    call_abandon(call);
}

void call_fail(struct call *call, enum fabric_error code)
{
    g_autoptr(GError) error = g_error_new_literal(
        FABRIC_ERROR, call->sent ? FABRIC_ERROR_UNKNOWN : (int)code,
        "the manager says no");

    if (!call->answered)
        answer(call, error);
}

static void send_call(struct call *call)
{
    const struct unit *unit = &world.units[call->unit];

    if (world.fabric_down) {
        call_fail(call, FABRIC_ERROR_DOWN);
    } else if (call->request.verb == CORE_LIST) {
        call->snapshot = take_snapshot();
        call->sent = call->landed = true;
    } else if (unit->refused) {
        call_fail(call, FABRIC_ERROR_REFUSED);
    } else if (unit->wired != NOWHERE && unit->wired != call->node) {
        call_fail(call, FABRIC_ERROR_FOREIGN);
    } else {
        call->sent = true;
    }
}

bool call_advance(struct call *call)
{
    if (!call->sent) {
        send_call(call);
    } else if (!call->landed) {
        (call->request.verb == CORE_ATTACH ? land_attach : land_detach)(
            call->unit, call->node);
        call->landed = true;
    } else if (!call->answered) {
        answer(call, nullptr);
    } else {
        return false;
    }
    return true;
}
