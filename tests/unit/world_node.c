/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The world's kernels and agents. A unit's address follows from its port, so
 * that different units come to have the same one. */
#include "tests/unit/world.h"

static int unit_at(int node, const char *address)
{
    const int port = (int)strtol(address + strlen("0000:"), nullptr, 16);

    for (int u = 0; u < world.unit_count; u++)
        if (world.units[u].present && world.units[u].wired == node &&
            world.units[u].port == port)
            return u;
    return NOWHERE;
}

static int unit_named(const json_t *slot)
{
    return text_at(slot, "name")[strlen("gpu")] - '0';
}

static bool has_unit(const json_t *grant, int u)
{
    json_t *slot = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(grant, "slots"), i, slot)
        if (unit_named(slot) == u)
            return true;
    return false;
}

bool unit_is_granted(int u)
{
    const char *run = nullptr;
    json_t *grant = nullptr;

    if (world.units[u].present)
        json_object_foreach (world.nodes[world.units[u].wired].grants, run,
                             grant)
            if (has_unit(grant, u))
                return true;
    return false;
}

int granted_unit(int job, int node, int number)
{
    g_autofree char *run = g_strdup_printf("r%d", job);
    const json_t *grant = json_object_get(world.nodes[node].grants, run);
    json_t *slot = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(grant, "slots"), i, slot)
        if (number_at(slot, "slot") == number)
            return unit_named(slot);
    return NOWHERE;
}

static void report_as(int u, const char *state)
{
    const struct unit *unit = &world.units[u];

    link_say(&world.nodes[unit->wired].link,
             json_pack("{s:s, s:o, s:o, s:o, s:s?, s:s, s:b, s:b, s:s*}", "op",
                       "device", "address",
                       json_sprintf("0000:%02x:00.0", unit->port), "pci_id",
                       json_sprintf("%04x:%04x", unit->pci_id >> 16,
                                    unit->pci_id & 0xffff),
                       "port", json_sprintf("%02x.0", unit->port), "uuid",
                       *unit->uuid && *state != 'a' ? unit->uuid : nullptr,
                       "state", state, "clean", unit->clean, "arrived",
                       unit->arrived, "reason",
                       unit->held ? "held by pid 7" : nullptr));
}

void unit_report(int u)
{
    const struct unit *unit = &world.units[u];

    if (unit->present)
        report_as(u, unit->broken ? "broken" : unit->held ? "held" : "ready");
}

bool unit_arrive(int u, bool rescan)
{
    struct unit *unit = &world.units[u];

    if (unit->present || unit->wired == NOWHERE || unit->wired == ELSEWHERE ||
        world.nodes[unit->wired].off || unit->unseen ||
        (!rescan && (unit->needs_rescan || unit->let_go)))
        return false;
    REQUIRE(!unit->let_go, "a rescan brought d%d back", u);
    unit->present = unit->arrived = true;
    unit->clean = false;
    if (!world.nodes[unit->wired].paused) {
        report_as(u, "arriving");
        unit_report(u);
    }
    return true;
}

void unit_leave(int u, bool ejected)
{
    struct unit *unit = &world.units[u];

    unit->present = unit->held = false;
    unit->let_go = ejected;
    link_say(
        &world.nodes[unit->wired].link,
        json_of("{'op': 'gone', 'address': '0000:%02x:00.0', 'ejected': %s}",
                unit->port, ejected ? "true" : "false"));
}

static void report_all(int node)
{
    for (int u = 0; u < world.unit_count; u++)
        if (world.units[u].wired == node)
            unit_report(u);
}

void machine_tell_loan(int node)
{
    link_say(&world.nodes[node].link,
             json_pack("{s:s, s:b}", "op", "lending", "lent",
                       world.nodes[node].lent));
}

void machine_connect(int node)
{
    struct machine *machine = &world.nodes[node];
    const char *run = nullptr;
    json_t *grant = nullptr;

    link_open(&machine->link);
    machine->returned = true;
    link_say(&machine->link, json_of("{'op': 'hello', 'role': 'agent',"
                                     " 'node': 'n%d', 'boot': '%d'}",
                                     node + 1, machine->boot));
    report_all(node);
    json_object_foreach (machine->grants, run, grant)
        link_say(&machine->link, json_deep_copy(grant));
    json_object_clear(machine->denials);
    if (machine->lender)
        machine_tell_loan(node);
    link_say(&machine->link, json_of("{'op': 'synced'}"));
}

void machine_reboot(int node)
{
    link_close(&world.nodes[node].link);
    world.nodes[node].boot++;
    json_object_clear(world.nodes[node].grants);
    for (int u = 0; u < world.unit_count; u++)
        if (world.units[u].wired == node)
            world.units[u].clean = world.units[u].held = false;
}

void machine_power_off(int node)
{
    machine_reboot(node);
    world.nodes[node].off = true;
    for (int u = 0; u < world.unit_count; u++)
        if (world.units[u].wired == node)
            world.units[u].present = false;
}

void machine_end_fence(int node, bool works)
{
    if (!world.nodes[node].fencing)
        return;
    world.nodes[node].fencing = false;
    if (works)
        machine_power_off(node);
    core_fenced(world.core, world.conf->nodes[node].name,
                works ? nullptr : "no route to the power switch");
}

static void clear(int u)
{
    if (!world.units[u].held && !unit_is_granted(u)) {
        world.units[u].user = 0;
        world.units[u].clean = true;
    }
    unit_report(u);
}

void machine_release(int node)
{
    struct machine *machine = &world.nodes[node];
    const char *run = nullptr;
    json_t *grant = nullptr;
    void *next = nullptr;

    json_object_foreach_safe (machine->grants, next, run, grant) {
        if (!json_object_get(grant, "revoked"))
            continue;
        g_autoptr(json_t) old = json_incref(grant);

        json_object_del(machine->grants, run);
        for (int u = 0; u < world.unit_count; u++)
            if (has_unit(old, u) && world.units[u].present &&
                world.units[u].wired == node)
                clear(u);
        link_say(&machine->link, json_of("{'op': 'released', 'run': '%s'}",
                                         text_at(old, "run")));
    }
}

/* Whether another run has the unit; it may only do so in the same slot. */
static bool is_shared(int node, const json_t *slot)
{
    const char *run = nullptr;
    json_t *other = nullptr;
    bool shared = false;

    for (int n = 0; n < NODES; n++)
        json_object_foreach (world.nodes[n].grants, run, other) {
            const int there = granted_unit(number_at(other, "job"), n,
                                           number_at(slot, "slot"));

            REQUIRE(n != node || there == NOWHERE || there == unit_named(slot),
                    "a slot of n%d has two devices", n + 1);
            if (!has_unit(other, unit_named(slot)))
                continue;
            REQUIRE(n == node && there == unit_named(slot),
                    "%s is granted twice", text_at(slot, "name"));
            shared = true;
        }
    return shared;
}

static void take_grant(int node, json_t *grant)
{
    const char *run = text_at(grant, "run");
    const json_t *old = json_object_get(world.nodes[node].grants, run);
    json_t *slots = json_object_get(grant, "slots");
    json_t *slot = nullptr;
    size_t i = 0;

    if (old) {
        REQUIRE(json_equal(slots, json_object_get(old, "slots")),
                "the devices of %s changed under it", run);
        return;
    }
    json_array_foreach (slots, i, slot) {
        const int u = unit_named(slot);
        struct unit *unit = &world.units[u];

        /* The news that it has vanished may still be on its way. */
        if (!unit->present && unit->unseen)
            continue;
        REQUIRE(unit_at(node, text_at(slot, "address")) == u,
                "%s was granted a device that is not there", run);
        REQUIRE(is_shared(node, slot) || !unit->user ||
                    unit->user == number_at(grant, "uid") ||
                    (world.nodes[node].boot > 0 && unit->shared),
                "%s was granted d%d with another user's data", run, u);

        unit->user = number_at(grant, "uid");
        unit->clean = false;
    }
    json_object_set_new(world.nodes[node].grants, run, json_deep_copy(grant));
}

static void take_revoke(int node, const char *run)
{
    struct machine *machine = &world.nodes[node];
    json_t *grant = json_object_get(machine->grants, run);

    REQUIRE(!json_object_get(world.runs, run) ||
                json_object_get(json_object_get(world.runs, run), "shrunk"),
            "%s was revoked while it ran", run);
    json_object_del(machine->denials, run);
    if (!grant)
        link_say(&machine->link,
                 json_of("{'op': 'released', 'run': '%s'}", run));
    json_object_set_new(grant, "revoked", json_true());
    if (!machine->lingering)
        machine_release(node);
}

static void eject(int u)
{
    REQUIRE(!unit_is_granted(u), "d%d was ejected while in use", u);
    if (world.units[u].held)
        unit_report(u);
    else if (world.units[u].stuck)
        report_as(u, "stuck");
    else
        unit_leave(u, true);
}

static void rescan(int node)
{
    world.nodes[node].rescans++;
    for (int u = 0; u < world.unit_count; u++)
        if (world.units[u].wired == node)
            unit_arrive(u, true);
}

void machine_obey(int node, json_t *message)
{
    const char *op = wire_op(message);
    const char *run = text_at(message, "run");
    const int u = json_object_get(message, "address")
                      ? unit_at(node, text_at(message, "address"))
                      : NOWHERE;

    if (strcmp(op, "grant") == 0) {
        take_grant(node, message);
    } else if (strcmp(op, "revoke") == 0) {
        take_revoke(node, run);
    } else if (strcmp(op, "deny") == 0) {
        json_object_set(world.nodes[node].denials, run, message);
    } else if (strcmp(op, "circuits") == 0) {
        link_say(&world.nodes[node].link,
                 json_pack("{s:s, s:O, s:{}}", "op", "programmed", "serial",
                           json_object_get(message, "serial"), "faults"));
    } else if (strcmp(op, "recall") == 0) {
        world.nodes[node].recalls++;
    } else if (strcmp(op, "rescan") == 0) {
        rescan(node);
    } else if (strcmp(op, "survey") == 0) {
        report_all(node);
        link_say(&world.nodes[node].link,
                 json_pack("{s:s, s:O}", "op", "surveyed", "serial",
                           json_object_get(message, "serial")));
    } else if (u != NOWHERE && strcmp(op, "claim") == 0) {
        world.units[u].arrived = true;
    } else if (u != NOWHERE && strcmp(op, "clear") == 0) {
        if (!world.units[u].slow_to_clear)
            clear(u);
    } else if (u != NOWHERE && strcmp(op, "eject") == 0) {
        eject(u);
    }
}
