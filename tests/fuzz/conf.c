/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Any bytes as hotgres.conf: it is refused with a cause, or hangs together. */
#include "tests/fuzz/fuzz.h"

static void check(const struct conf *conf)
{
    g_assert(conf->broker.host && conf->type_count <= CONF_TYPES_MAX);
    for (int i = 0; i < (int)conf->port_count; i++) {
        const struct conf_port *port = &conf->ports[i];

        g_assert(conf_find_node(conf, port->node_name) == port->node);
        g_assert(conf_find_port(conf, port->node, port->fabric) == i);
    }
    for (int i = 0; i < (int)conf->type_count; i++)
        g_assert(conf_find_type(conf, conf->types[i].section.name) == i);
    for (size_t i = 0; i < conf->device_count; i++)
        g_assert(conf_find_fabric(conf, conf->devices[i].fabric) >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *file = fmemopen((void *)data, size, "r");
    struct err err = {""};
    struct conf *conf = conf_read(file, "f", &err);

    if (conf)
        check(conf);
    else
        g_assert(g_str_has_prefix(err.text, "f:"));
    conf_free(conf);
    fclose(file);
    return 0;
}
