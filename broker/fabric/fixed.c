/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A fabric that moves nothing: its devices are those that the configuration
 * gives it, by PCI address, and they are always wired to its one host. */
#include "broker/fabric/fixed.h"

struct fixed {
    const char *host;
    GPtrArray *devices; /* their ids */
};

static void close_fixed(void *state)
{
    struct fixed *fixed = state;

    g_ptr_array_unref(fixed->devices);
    g_free(fixed);
}

static bool find_devices(const struct fabric *fabric, struct fixed *fixed,
                         GError **error)
{
    for (size_t i = 0; i < fabric->conf->device_count; i++) {
        const struct conf_device *device = &fabric->conf->devices[i];

        if (!fabric_same_id(device->fabric, fabric->section->section.name))
            continue;
        if (!g_regex_match_simple("^[0-9a-f]{4,}(:[0-9a-f]{2}){2}\\.[0-7]$",
                                  device->id, G_REGEX_CASELESS, 0))
            return fabric_fail(error, FABRIC_ERROR_CONFIG,
                               "the id of %s must be a PCI address such as "
                               "0000:01:00.0, not \"%s\"",
                               device->section.name, device->id);
        g_ptr_array_add(fixed->devices, device->id);
    }
    return true;
}

static void *open_fixed(struct fabric *fabric, GError **error)
{
    const struct conf *conf = fabric->conf;
    struct fixed *fixed = g_new(struct fixed, 1);

    *fixed = (struct fixed){.devices = g_ptr_array_new()};
    for (size_t i = 0; i < conf->port_count; i++)
        if (&conf->fabrics[conf->ports[i].fabric] == fabric->section)
            fixed->host = conf->ports[i].id;
    if (find_devices(fabric, fixed, error))
        return fixed;
    close_fixed(fixed);
    return nullptr;
}

static bool list(void *state, struct fabric_inventory *inventory, GError **)
{
    const struct fixed *fixed = state;

    if (fixed->host)
        fabric_add_host(inventory, fixed->host)->limit =
            (int)fixed->devices->len;
    for (guint i = 0; i < fixed->devices->len; i++)
        fabric_add_device(inventory, fixed->devices->pdata[i])->host =
            g_strdup(fixed->host);
    return true;
}

static bool detach(void *, const char *device, const char *, GError **error)
{
    return fabric_fail(error, FABRIC_ERROR_REFUSED,
                       "%s is fixed in its host, and cannot move", device);
}

static bool attach(void *state, const char *device, const char *host, char **,
                   GError **error)
{
    return detach(state, device, host, error);
}

const struct fabric_driver fixed_driver = {
    .name = CONF_FIXED_DRIVER,
    .open = open_fixed,
    .close = close_fixed,
    .list = list,
    .attach = attach,
    .detach = detach,
};
