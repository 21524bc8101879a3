/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Relations between the sections of hotgres.conf: every name that one uses is
 * defined once, and no id in a fabric is given twice. */
#include "common/conf_check.h"

#include <arpa/inet.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/topo.h"
#include "common/attribute.h"

bool conf_refuse(const struct conf *conf, int line, struct err *err,
                 const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(err->text, sizeof(err->text), format, args);
    va_end(args);
    return err_prefix(err, "%s:%d: ", conf->path, line);
}

static int find_section(const void *sections, size_t count, size_t size,
                        const char *name)
{
    for (size_t i = 0; name && i < count; i++) {
        const struct conf_section *section =
            (const void *)((const char *)sections + i * size);

        if (strcasecmp(section->name, name) == 0)
            return (int)i;
    }
    return -1;
}

int conf_find_fabric(const struct conf *conf, const char *name)
{
    return find_section(conf->fabrics, conf->fabric_count,
                        sizeof(*conf->fabrics), name);
}

int conf_find_type(const struct conf *conf, const char *name)
{
    return find_section(conf->types, conf->type_count, sizeof(*conf->types),
                        name);
}

static int compare_node(const void *name, const void *node)
{
    return strcasecmp(name, ((const struct conf_node *)node)->name);
}

int conf_find_node(const struct conf *conf, const char *name)
{
    const struct conf_node *node =
        name ? bsearch(name, conf->nodes, conf->node_count, sizeof(*node),
                       compare_node)
             : nullptr;

    return node ? (int)(node - conf->nodes) : -1;
}

int conf_find_port(const struct conf *conf, int node, int fabric)
{
    for (size_t i = 0; node >= 0 && i < conf->nodes[node].port_count; i++)
        if (conf->nodes[node].ports[i].fabric == fabric)
            return (int)(&conf->nodes[node].ports[i] - conf->ports);
    return -1;
}

int conf_find_pci_id(const struct conf *conf, uint32_t pci_id)
{
    for (size_t i = 0; i < conf->type_count; i++)
        if (conf->types[i].pci_id == pci_id)
            return (int)i;
    return -1;
}

bool conf_is_root_or(const char *user, uid_t uid)
{
    struct passwd entry;
    struct passwd *found = nullptr;
    char text[4096];

    return uid == 0 ||
           (getpwnam_r(user, &entry, text, sizeof(text), &found) == 0 &&
            found && found->pw_uid == uid);
}

static int compare_port_ids(const void *left, const void *right)
{
    const struct conf_port *a = left;
    const struct conf_port *b = right;

    return a->fabric != b->fabric ? a->fabric - b->fabric
                                  : strcasecmp(a->id, b->id);
}

static int compare_port_nodes(const void *left, const void *right)
{
    const struct conf_port *a = left;
    const struct conf_port *b = right;
    const int order = strcasecmp(a->node_name, b->node_name);

    return order ? order : a->fabric - b->fabric;
}

static int compare_device_ids(const void *left, const void *right)
{
    const struct conf_device *a = left;
    const struct conf_device *b = right;
    const int order = strcasecmp(a->fabric, b->fabric);

    return order ? order : strcasecmp(a->id, b->id);
}

/* Sorts sections, and refuses two that compare equal. */
static bool sort_unique(const struct conf *conf, void *sections, size_t count,
                        size_t size, int (*compare)(const void *, const void *),
                        const char *what, struct err *err)
{
    if (count > 0)
        qsort(sections, count, size, compare);
    for (size_t i = 1; i < count; i++) {
        const struct conf_section *a = (void *)((char *)sections + i * size);
        const struct conf_section *b = (const void *)((const char *)a - size);
        const int later = a->line > b->line ? a->line : b->line;

        if (compare(a, b) == 0)
            return conf_refuse(conf, later, err, "%s already given on line %d",
                               what, a->line + b->line - later);
    }
    return true;
}

static bool check_ports(struct conf *conf, struct err *err)
{
    for (size_t i = 0; i < conf->port_count; i++) {
        struct conf_port *port = &conf->ports[i];

        port->fabric = conf_find_fabric(conf, port->section.name);
        if (port->fabric < 0)
            return conf_refuse(conf, port->section.line, err,
                               "there is no [fabric %s] for these hosts",
                               port->section.name);
    }
    return sort_unique(conf, conf->ports, conf->port_count,
                       sizeof(*conf->ports), compare_port_ids,
                       "this host id was", err) &&
           sort_unique(conf, conf->ports, conf->port_count,
                       sizeof(*conf->ports), compare_port_nodes,
                       "this node was", err);
}

static bool build_nodes(struct conf *conf, struct err *err)
{
    struct conf_node *node = nullptr;

    conf->nodes = calloc(conf->port_count + 1, sizeof(*conf->nodes));
    if (!conf->nodes)
        return err_set(err, "out of memory");
    for (size_t i = 0; i < conf->port_count; i++) {
        struct conf_port *port = &conf->ports[i];

        if (!node || strcasecmp(node->name, port->node_name) != 0) {
            node = &conf->nodes[conf->node_count++];
            node->name = port->node_name;
            node->ports = port;
        }
        port->node = (int)(node - conf->nodes);
        if (++node->port_count > CONF_FABRICS_PER_NODE_MAX)
            return conf_refuse(conf, port->section.line, err,
                               "%s is on more than %d fabrics", node->name,
                               CONF_FABRICS_PER_NODE_MAX);
    }
    return true;
}

static bool check_attributes(const struct conf *conf,
                             const struct conf_section *section,
                             const struct conf_list *list, struct err *err)
{
    struct err cause;
    json_t *parsed = list->count ? attribute_parse_list(list, &cause) : nullptr;
    const bool ok = parsed || !list->count;

    json_decref(parsed);
    return ok || conf_refuse(conf, section->line, err, "%s", cause.text);
}

/* Collects in *named the types that [device] sections give. */
static bool check_devices(struct conf *conf, uint64_t *named, struct err *err)
{
    for (size_t i = 0; i < conf->device_count; i++) {
        const struct conf_device *device = &conf->devices[i];
        const int type = conf_find_type(conf, device->type);

        if (conf_find_fabric(conf, device->fabric) < 0)
            return conf_refuse(conf, device->section.line, err,
                               "there is no [fabric %s]", device->fabric);
        if (device->type && type < 0)
            return conf_refuse(conf, device->section.line, err,
                               "there is no [type %s]", device->type);
        if (!check_attributes(conf, &device->section, &device->attributes, err))
            return false;
        if (type >= 0)
            *named |= UINT64_C(1) << type;
    }
    return sort_unique(conf, conf->devices, conf->device_count,
                       sizeof(*conf->devices), compare_device_ids,
                       "this device's id was", err);
}

static bool check_types(const struct conf *conf, uint64_t named,
                        struct err *err)
{
    for (size_t i = 0; i < conf->type_count; i++) {
        const struct conf_type *type = &conf->types[i];
        const struct conf_type *first =
            &conf->types[conf_find_pci_id(conf, type->pci_id)];

        if (!check_attributes(conf, &type->section, &type->attributes, err))
            return false;
        if (type->class != DEVICE_GPU && type->clear != CONF_CLEAR_NONE)
            return conf_refuse(conf, type->section.line, err,
                               "type %s: hotgres cannot clear a device of "
                               "class %s: set clear = none to accept that",
                               type->section.name, class_names[type->class]);
        if (first != type && !(named >> i & 1))
            return conf_refuse(conf, type->section.line, err,
                               "type %s has the pci_id of %s and no [device] "
                               "section gives it a device",
                               type->section.name, first->section.name);
    }
    return true;
}

static bool check_metrics(const struct conf *conf, struct err *err)
{
    const struct conf_broker *broker = &conf->broker;
    struct in6_addr address;

    if (broker->metrics_address.count == 0)
        return conf_refuse(conf, broker->section.line, err,
                           "metrics_address has no value");
    for (size_t i = 0; i < broker->metrics_address.count; i++) {
        const char *text = broker->metrics_address.items[i];

        if (inet_pton(AF_INET, text, &address) != 1 &&
            inet_pton(AF_INET6, text, &address) != 1)
            return conf_refuse(
                conf, broker->section.line, err,
                "metrics_address must be an IPv4 or IPv6 address, not %s",
                text);
    }
    if (broker->metrics == CONF_ON && broker->metrics_port == broker->port)
        return conf_refuse(conf, broker->section.line, err,
                           "port and metrics_port are both %d", broker->port);
    return true;
}

static bool read_circuit_network(struct conf *conf, struct err *err)
{
    struct conf_broker *broker = &conf->broker;
    struct in_addr first = {};
    char address[INET_ADDRSTRLEN];
    char length[3] = "0";
    char extra = 0;
    const bool valid = sscanf(broker->circuit_network, "%15[0-9.]/%2[0-9]%c",
                              address, length, &extra) == 2 &&
                       inet_pton(AF_INET, address, &first) == 1;
    const long bits = 32 - strtol(length, nullptr, 10);

    broker->circuit_base = ntohl(first.s_addr);
    broker->circuit_addresses = bits >= 1 && bits <= 24 ? 1U << bits : 0;
    if (valid && broker->circuit_addresses &&
        broker->circuit_base % broker->circuit_addresses == 0)
        return true;
    return conf_refuse(conf, broker->section.line, err,
                       "circuit_network must be an IPv4 network from /8 to "
                       "/31, such as 198.18.0.0/16, not %s",
                       broker->circuit_network);
}

bool conf_check(struct conf *conf, struct err *err)
{
    uint64_t named = 0;

    if (!conf->broker.section.line)
        return conf_refuse(conf, 1, err, "there is no [broker] section");
    if (conf->broker.standby && !conf->broker.database_file)
        return conf_refuse(conf, conf->broker.section.line, err,
                           "standby needs database_file: two brokers cannot "
                           "share an SQLite store");
    if (!check_metrics(conf, err) || !read_circuit_network(conf, err) ||
        !check_ports(conf, err) || !build_nodes(conf, err) ||
        !check_devices(conf, &named, err) || !check_types(conf, named, err) ||
        !conf_check_lending(conf, err))
        return false;
    if (conf->fabric_count > 0 && conf->type_count == 0)
        return conf_refuse(conf, conf->fabrics[0].section.line, err,
                           "no [type] section says which of this fabric's "
                           "devices to pool");
    conf->topo = topo_new(conf, err);
    return conf->topo != nullptr;
}

int conf_find_type_of(const struct conf *conf, enum device_class class,
                      const char *name)
{
    const int type = conf_find_type(conf, name);

    return type >= 0 && conf->types[type].class == class ? type : -1;
}
