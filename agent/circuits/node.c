/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The ends of circuits. Each is an interface with an address and one neighbour,
 * so a job needs no more than a socket. It exists only while the filter keeps
 * other users from sending on it, and other networks from reaching it. */
#include <inttypes.h>

#include "agent/circuits/shaper.h"
#include "agent/circuits/tools.h"
#include "common/circuit.h"
#include "daemon/channel.h"

#define ANY_PORT "\"" CIRCUIT_PORT_PREFIX "*\""

/* What the kernel sends by itself has no user, and passes the first rule. */
static const char filter[] =
    "set addresses { type ipv4_addr; }\n"
    "set users { type ipv4_addr . uid; }\n"
    "set ways { type ifname . ipv4_addr . ipv4_addr; }\n"
    "map classes { type ipv4_addr : classid; }\n"
    "chain send {\n"
    "  type filter hook output priority filter;\n"
    "  ip daddr @addresses ip daddr . meta skuid != @users counter drop\n"
    "  oifname . ip saddr . ip daddr @ways"
    " meta priority set ip daddr map @classes accept\n"
    "  oifname " ANY_PORT " drop\n"
    "}\n"
    "chain receive {\n"
    "  type filter hook prerouting priority filter;\n"
    "  iifname . ip daddr . ip saddr @ways accept\n"
    "  iifname " ANY_PORT " drop\n"
    "  iifname != \"lo\" ip daddr @addresses counter drop\n"
    "}\n";

static const char *node_fault(const json_t *link)
{
    return json_object_get(link, "master")
               ? "it is a port of a bridge or a bond"
               : nullptr;
}

static void add_elements(const struct circuit *circuit, int end,
                         GString *elements)
{
    const char *address = circuit->ends[end].address;
    const char *peer = circuit->ends[1 - end].address;

    g_string_append_printf(elements,
                           "add element inet hotgres addresses { %s }\n"
                           "add element inet hotgres users { %s . %" PRId64
                           " }\n",
                           address, address, circuit->uid);
    if (!circuit->ends[end].toward)
        g_string_append_printf(
            elements,
            "add element inet hotgres ways { \"%s\" . %s . %s }\n"
            "add element inet hotgres classes { %s : \"" SHAPER_CLASS_FORMAT
            "\" }\n",
            circuit->ends[end].port, address, peer, peer,
            shaper_class(circuit));
}

/* The interface below the end's: a cable, or the other end. */
static const char *parent_of(const struct circuit *circuit, int end)
{
    const struct cable *cable = circuit->ends[1 - end].toward;

    return cable ? cable->name : circuit->ends[1 - end].port;
}

static const char *parent_in(const json_t *link)
{
    return json_string_value(json_object_get(link, "link"));
}

/* An interface of the administrator's may have a name like a port's. */
static bool is_port(const char *name, const json_t *link)
{
    const char *mac = json_string_value(json_object_get(link, "address"));

    return g_str_has_prefix(name, CIRCUIT_PORT_PREFIX) && mac &&
           g_str_has_prefix(mac, CIRCUIT_MAC_PREFIX);
}

/* Removes the ports that do not have the wanted parent, from `links` too. */
static bool remove_ports(json_t *links, const json_t *wanted, struct err *err)
{
    g_autoptr(GString) script = g_string_new(nullptr);
    g_autoptr(json_t) found = json_copy(links);
    const char *name = nullptr;
    json_t *link = nullptr;

    json_object_foreach (found, name, link) {
        const char *parent = parent_in(link) ? parent_in(link) : "";

        if (!is_port(name, link) || !json_object_get(links, name) ||
            !g_strcmp0(json_string_value(json_object_get(wanted, name)),
                       parent))
            continue;
        g_string_append_printf(script, "link delete dev %s\n", name);
        json_object_del(links, name);
        if (is_port(parent, json_object_get(found, parent)))
            json_object_del(links, parent);
    }
    return tool_feed("ip -force -batch -", script, err);
}

static void add_port(const struct circuit *circuit, int end,
                     const json_t *links, GString *script)
{
    const struct cable *cable = circuit->ends[1 - end].toward;
    const char *port = circuit->ends[end].port;
    const char *mac = circuit->ends[end].mac;
    const bool missing = !json_object_get(links, port);

    if (missing && cable && cable->fault)
        return;
    if (missing && cable)
        g_string_append_printf(
            script, "link add link %s name %s address %s type macvlan\n",
            cable->name, port, mac);
    else if (missing && end == 0)
        g_string_append_printf(
            script,
            "link add name %s address %s type veth peer name %s address %s\n",
            port, mac, circuit->ends[1].port, circuit->ends[1].mac);
    g_string_append_printf(script,
                           "link set dev %s up\n"
                           "address replace %s/31 dev %s\n"
                           "neighbor replace %s lladdr %s dev %s\n",
                           port, circuit->ends[end].address, port,
                           circuit->ends[1 - end].address,
                           circuit->ends[1 - end].mac, port);
}

static bool node_apply(const struct table *table, json_t *links,
                       struct err *err)
{
    g_autoptr(GString) elements = g_string_new(nullptr);
    g_autoptr(GString) script = g_string_new(nullptr);
    g_autoptr(json_t) wanted = json_object();

    for (size_t i = 0; i < 2 * table->circuit_count; i++) {
        const struct circuit *circuit = &table->circuits[i / 2];
        const int end = (int)(i % 2);

        add_elements(circuit, end, elements);
        if (!circuit->ends[end].toward)
            json_object_set_new(wanted, circuit->ends[end].port,
                                json_string(parent_of(circuit, end)));
    }
    if (!remove_ports(links, wanted, err) ||
        !tool_set_filter("inet", elements->len ? filter : nullptr, elements,
                         err) ||
        !shaper_apply(table, err))
        return false;
    for (size_t i = 0; i < 2 * table->circuit_count; i++)
        if (!table->circuits[i / 2].ends[i % 2].toward)
            add_port(&table->circuits[i / 2], (int)(i % 2), links, script);
    return tool_feed("ip -force -batch -", script, err);
}

const struct switch_driver node_driver = {node_fault, node_apply};
