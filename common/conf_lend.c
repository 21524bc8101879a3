/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Ties lenders to their nodes, and checks that every owned device can reach its
 * home and that no fixed one could be promised to another host. */
#include <stdlib.h>
#include <string.h>

#include "common/conf_check.h"
#include "common/hours.h"

bool conf_is_fixed(const struct conf_fabric *fabric)
{
    return strcasecmp(fabric->driver, CONF_FIXED_DRIVER) == 0;
}

static bool check_lender(struct conf *conf, const struct conf_lender *lender,
                         struct err *err)
{
    const int node = conf_find_node(conf, lender->section.name);
    struct err cause;

    if (node < 0)
        return conf_refuse(conf, lender->section.line, err,
                           "no [hosts] section has the node %s",
                           lender->section.name);
    for (size_t i = 0; i < lender->hours.count; i++)
        if (!hours_check(lender->hours.items[i], &cause))
            return conf_refuse(conf, lender->section.line, err, "%s",
                               cause.text);
    conf->nodes[node].lender = lender;
    return true;
}

static bool check_home(const struct conf *conf,
                       const struct conf_device *device, struct err *err)
{
    const int fabric = conf_find_fabric(conf, device->fabric);
    const int node = conf_find_node(conf, device->home);
    const int line = device->section.line;

    if (conf_is_fixed(&conf->fabrics[fabric]) &&
        (!device->home || !device->type))
        return conf_refuse(conf, line, err,
                           "a device of a fixed fabric needs type and home");
    if (!device->home)
        return true;
    if (node < 0 || !conf->nodes[node].lender)
        return conf_refuse(conf, line, err, "there is no [lender %s]",
                           device->home);
    return conf_find_port(conf, node, fabric) >= 0 ||
           conf_refuse(conf, line, err, "its home, %s, is not in [hosts %s]",
                       device->home, device->fabric);
}

static bool check_fixed_hosts(const struct conf *conf, struct err *err)
{
    bool *taken = calloc(conf->fabric_count + 1, sizeof(*taken));
    bool ok = taken || err_set(err, "out of memory");

    for (size_t i = 0; taken && ok && i < conf->port_count; i++) {
        const struct conf_port *port = &conf->ports[i];

        if (taken[port->fabric] && conf_is_fixed(&conf->fabrics[port->fabric]))
            ok = conf_refuse(conf, port->section.line, err,
                             "a fixed fabric has one host: give %s its own",
                             port->node_name);
        taken[port->fabric] = true;
    }
    free(taken);
    return ok;
}

bool conf_check_lending(struct conf *conf, struct err *err)
{
    for (size_t i = 0; i < conf->lender_count; i++)
        if (!check_lender(conf, &conf->lenders[i], err))
            return false;
    for (size_t i = 0; i < conf->device_count; i++)
        if (!check_home(conf, &conf->devices[i], err))
            return false;
    return check_fixed_hosts(conf, err);
}
