/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Builds a world from the key file that hotgres-lab writes:
 *
 *   [world]        attach_ms, detach_ms, gpu_id: of every GPU, if set
 *   [hardware]     back_end, and that back end's keys
 *   [host NAME]    gpus: the types of its built-in GPUs
 *   [fabric NAME]  api, port, host_limit, hosts, gpus, enclosure_size, user,
 *                  password
 */
#include "api.h"
#include "container.h"
#include "guest.h"

#include <string.h>

enum {
    FIRST_ZONE = 100
};

static const struct hardware *const back_ends[] = {
    &container_hardware, &guest_hardware, &no_hardware};
static const struct front_end *const front_ends[] = {
    &expether_front_end,
    &redfish_front_end,
    &redfish_patch_links_front_end,
    &redfish_patch_endpoints_front_end,
    &redfish_blocks_front_end,
    &liqid_front_end,
    &cdim_front_end,
    &cdim_oss_front_end,
    &switchboard_front_end};

/* Every real pool holds cards that are no business of a GPU scheduler. */
static const struct model bystanders[] = {
    {"nvme", 0x8086, 0x0953, 0x010802},
    {"switch", 0x10b5, 0x8732, 0x060400},
};

/* Returns the name in a group "KIND NAME", or NULL for another kind. */
static const char *name_in(const char *group, const char *kind)
{
    return g_str_has_prefix(group, kind) ? group + strlen(kind) : nullptr;
}

static unsigned get_number(GKeyFile *config, const char *group, const char *key)
{
    return (unsigned)g_key_file_get_uint64(config, group, key, nullptr);
}

static void add_host(struct world *world, const char *name)
{
    struct host *host = g_new0(struct host, 1);

    host->name = g_strdup(name);
    host->number = world->hosts->len + 1;
    host->port_order = g_array_new(FALSE, FALSE, sizeof(unsigned));
    host->minor_order = g_array_new(FALSE, FALSE, sizeof(unsigned));
    g_ptr_array_add(world->hosts, host);
}

static bool add_adapters(struct fabric *fabric, char **hosts, GError **error)
{
    for (char **name = hosts; name && *name; name++) {
        struct host *host = world_host(fabric->world, *name);

        if (!host) {
            g_set_error(error, SIM_ERROR, 0, "fabric %s: no such host: %s",
                        fabric->name, *name);
            return false;
        }
        struct adapter *adapter = g_new0(struct adapter, 1);
        adapter->host = host;
        adapter->fabric = fabric;
        adapter->zone = FIRST_ZONE + host->number;
        g_ptr_array_add(fabric->adapters, adapter);
    }
    return true;
}

static bool add_fabric(struct world *world, GKeyFile *config, const char *group,
                       GError **error)
{
    g_autofree char *api = g_key_file_get_string(config, group, "api", nullptr);
    g_auto(GStrv) hosts =
        g_key_file_get_string_list(config, group, "hosts", nullptr, nullptr);
    struct fabric *fabric = g_new(struct fabric, 1);

    *fabric = (struct fabric){
        .world = world,
        .name = g_strdup(name_in(group, "fabric ")),
        .user = g_key_file_get_string(config, group, "user", nullptr),
        .password = g_key_file_get_string(config, group, "password", nullptr),
        .index = world->fabrics->len,
        .tcp_port = get_number(config, group, "port"),
        .host_limit = get_number(config, group, "host_limit"),
        .enclosure_size = MAX(get_number(config, group, "enclosure_size"), 1),
        .adapters = g_ptr_array_new(),
        .sessions =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .batches = g_ptr_array_new(),
    };
    g_ptr_array_add(world->fabrics, fabric);
    for (size_t i = 0; i < G_N_ELEMENTS(front_ends); i++)
        if (!g_strcmp0(api, front_ends[i]->name))
            fabric->front_end = front_ends[i];
    if (!fabric->front_end || fabric->index >= MAX_FABRICS ||
        !fabric->host_limit || fabric->host_limit > MAX_PORTS) {
        g_set_error(error, SIM_ERROR, 0,
                    "%s: bad api or host_limit, or a fabric too many", group);
        return false;
    }
    return add_adapters(fabric, hosts, error);
}

static void add_devices(struct world *world, GKeyFile *config,
                        const char *group)
{
    const char *host_name = name_in(group, "host ");
    const char *fabric_name = name_in(group, "fabric ");
    struct host *host = host_name ? world_host(world, host_name) : nullptr;
    struct fabric *fabric =
        fabric_name ? world_fabric(world, fabric_name) : nullptr;
    g_auto(GStrv) types =
        g_key_file_get_string_list(config, group, "gpus", nullptr, nullptr);

    for (size_t i = 0; fabric && i < G_N_ELEMENTS(bystanders); i++) {
        g_autofree char *name =
            g_strdup_printf("%s%u", bystanders[i].type, fabric->index);
        world_add_card(fabric, name, &bystanders[i]);
    }
    for (char **type = types; (host || fabric) && type && *type; type++)
        world_add_gpu(world, *type, fabric, host);
}

static bool open_hardware(struct world *world, GKeyFile *config, GError **error)
{
    g_autofree char *name =
        g_key_file_get_string(config, "hardware", "back_end", nullptr);

    for (size_t i = 0; i < G_N_ELEMENTS(back_ends); i++) {
        if (!g_strcmp0(name, back_ends[i]->name)) {
            world->hardware = back_ends[i];
            return world->hardware->open(world, config, error);
        }
    }
    g_set_error(error, SIM_ERROR, 0, "hardware: no such back_end");
    return false;
}

static bool populate(struct world *world, GKeyFile *config, GError **error)
{
    g_auto(GStrv) groups = g_key_file_get_groups(config, nullptr);

    for (char **group = groups; *group; group++) {
        if (name_in(*group, "host "))
            add_host(world, name_in(*group, "host "));
        else if (name_in(*group, "fabric ") &&
                 !add_fabric(world, config, *group, error))
            return false;
    }
    if (!open_hardware(world, config, error))
        return false;
    for (char **group = groups; *group; group++)
        add_devices(world, config, *group);
    return true;
}

struct world *world_load(const char *path, GError **error)
{
    static struct world world;
    g_autoptr(GKeyFile) config = g_key_file_new();

    if (!g_key_file_load_from_file(config, path, G_KEY_FILE_NONE, error))
        return nullptr;
    world.hosts = g_ptr_array_new();
    world.fabrics = g_ptr_array_new();
    world.models = g_ptr_array_new();
    world.devices = g_ptr_array_new();
    world.violations = g_ptr_array_new();
    world.faults = g_array_new(FALSE, FALSE, sizeof(struct fault));
    world.attach_ms = (int)get_number(config, "world", "attach_ms");
    world.detach_ms = (int)get_number(config, "world", "detach_ms");
    world.gpu_id = g_key_file_get_string(config, "world", "gpu_id", nullptr);

    g_mutex_lock(&world.lock);
    bool ok = populate(&world, config, error);
    g_mutex_unlock(&world.lock);
    return ok ? &world : nullptr;
}
