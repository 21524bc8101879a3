/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The driver of a Linux bridge. A frame from or to a circuit's address passes
 * only if it has both ends' addresses and comes in by the circuit's cable, and
 * leaves only by the next. That is checked before the bridge learns from it.
 * Other frames are left to the bridge. */
#include "agent/circuits/shaper.h"
#include "agent/circuits/tools.h"
#include "daemon/channel.h"

#define IS_CIRCUIT "& ff:ff:ff:ff:00:00 == " CIRCUIT_MAC_PREFIX "00:00"

static const char filter[] =
    "set entries { type ifname . ether_addr . ether_addr; }\n"
    "set exits { type ifname . ether_addr; }\n"
    "map classes { type ether_addr : classid; }\n"
    "chain arrive {\n"
    "  type filter hook prerouting priority filter;\n"
    "  iifname . ether saddr . ether daddr @entries accept\n"
    "  ether saddr " IS_CIRCUIT " counter drop\n"
    "  ether daddr " IS_CIRCUIT " counter drop\n"
    "}\n"
    "chain leave {\n"
    "  type filter hook forward priority filter;\n"
    "  ether daddr " IS_CIRCUIT " oifname . ether daddr != @exits drop\n"
    "  meta priority set ether daddr map @classes\n"
    "}\n";

static const char *bridge_fault(const json_t *link)
{
    const json_t *info = json_object_get(link, "linkinfo");
    const json_t *port = json_object_get(info, "info_slave_data");

    if (g_strcmp0(json_string_value(json_object_get(info, "info_slave_kind")),
                  "bridge") != 0)
        return "it is not a port of a bridge";
    if (g_strcmp0(json_string_value(json_object_get(port, "state")),
                  "forwarding") != 0)
        return "the bridge does not forward on it";
    return nullptr;
}

/* Lets the frames for one end pass, and notes its cable under its address. */
static void add_direction(const struct circuit *circuit, int to,
                          GString *elements, GString *entries, json_t *wanted)
{
    const struct cable *in = circuit->ends[1 - to].toward;
    const struct cable *out = circuit->ends[to].toward;
    const char *mac = circuit->ends[to].mac;

    if (!in || !out)
        return;
    g_string_append_printf(
        elements,
        "add element bridge hotgres entries { \"%s\" . %s . %s }\n"
        "add element bridge hotgres exits { \"%s\" . %s }\n"
        "add element bridge hotgres classes { %s : \"" SHAPER_CLASS_FORMAT
        "\" }\n",
        in->name, circuit->ends[1 - to].mac, mac, out->name, mac, mac,
        shaper_class(circuit));
    if (out->fault)
        return;
    g_string_append_printf(entries, "fdb replace %s dev %s master static\n",
                           mac, out->name);
    json_object_set_new(wanted, mac, json_string(out->name));
}

/* An entry that moves to another cable is replaced instead. */
static bool remove_entries(const json_t *wanted, struct err *err)
{
    g_autoptr(json_t) found = tool_read_json("bridge -json fdb show", err);
    g_autoptr(GString) script = g_string_new(nullptr);
    json_t *entry = nullptr;
    size_t i = 0;

    json_array_foreach (found, i, entry) {
        const char *mac = nullptr;
        const char *port = nullptr;
        const char *master = nullptr;
        int vlan = 0;

        if (json_unpack(entry, "{s:s, s:s, s:s, s?i}", "mac", &mac, "ifname",
                        &port, "master", &master, "vlan", &vlan) != 0 ||
            !g_str_has_prefix(mac, CIRCUIT_MAC_PREFIX) ||
            json_object_get(wanted, mac))
            continue;
        /* Without a VLAN, a command is for all of the port's. */
        if (!vlan)
            g_string_append_printf(script, "fdb delete %s dev %s master\n", mac,
                                   port);
    }
    return found && tool_feed("bridge -force -batch -", script, err);
}

static bool bridge_apply(const struct table *table, json_t *, struct err *err)
{
    g_autoptr(GString) elements = g_string_new(nullptr);
    g_autoptr(GString) entries = g_string_new(nullptr);
    g_autoptr(json_t) wanted = json_object();

    for (size_t i = 0; i < 2 * table->circuit_count; i++)
        add_direction(&table->circuits[i / 2], (int)(i % 2), elements, entries,
                      wanted);
    return tool_set_filter("bridge", elements->len ? filter : nullptr, elements,
                           err) &&
           remove_entries(wanted, err) && shaper_apply(table, err) &&
           tool_feed("bridge -force -batch -", entries, err);
}

const struct switch_driver bridge_driver = {bridge_fault, bridge_apply};
