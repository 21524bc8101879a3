/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The GRES plugin of one CLASS: the stock one, plus the knowledge of which
 * devices are pool slots and which of those Slurm gives to each task. A node
 * whose settings would let a task run unconfined or without its devices runs
 * none. */
#include "slurm_plugin/compat/slurm.h"

#include <dlfcn.h>
#include <string.h>

#include "common/conf.h"
#include "common/paths.h"
#include "slurm_plugin/gres/gres.h"
#include "slurm_plugin/stock.h"

#pragma weak conf

#define FACTS (&class_facts[CLASS])

int gres_p_node_config_load(slurm_list *records, node_config_load_t *config);
void gres_p_send_stepd(buf_t *buffer);
void gres_p_recv_stepd(buf_t *buffer);
slurm_list *gres_p_get_devices(void);

/* The plugins that divide GPUs name the same files in lists of their own. */
static const char *const sharing_plugins[] = {
    STOCK_DIR "/gres_shard.so",
    STOCK_DIR "/gres_mps.so",
};

static struct {
    const gres_device_t *device;
    int slot;
} entries[3 * SLOT_MAX];
static size_t entry_count;

static bool confined_to(uint64_t *slots)
{
    *slots = 0;
    for (size_t i = 0; i < entry_count; i++)
        if (entries[i].device->alloc)
            *slots |= SLOT_BIT(entries[i].slot);
    return entry_count > 0;
}

static struct gres_node node = {.confined_to = confined_to};
static bool configured;

struct gres_node *hotgres_gres_node(void)
{
    return configured ? &node : nullptr;
}

static void find_slots(void)
{
    slurm_list *devices = STOCK(gres_p_get_devices)();

    node.slots = 0;
    FOR_EACH (const gres_device_t, device, devices) {
        if (is_slot(device->path) && device->index >= FACTS->most)
            fatal("hotgres: a node with %s slots may have %d of that GRES at "
                  "most",
                  class_names[CLASS], FACTS->most);
        if (is_slot(device->path))
            node.slots |= SLOT_BIT(FACTS->first + device->index);
    }
    configured = true;
}

/* slurmctld never sees the files, and tells slots by node and type alone. */
static void check_records(const struct conf *pool, slurm_list *records)
{
    const bool pool_node = conf_find_node(pool, conf->node_name) >= 0;

    FOR_EACH (const gres_slurmd_conf_t, record, records) {
        if (class_find(record->name) != CLASS || !record->file)
            continue;
        const bool pool_type =
            conf_find_type_of(pool, CLASS, record->type_name) >= 0;
        if (is_slot(record->file) && !pool_node)
            fatal("hotgres: gres.conf gives %s slots, but no [hosts] section "
                  "of %s names it",
                  conf->node_name, pool->path);
        if (is_slot(record->file) && !pool_type)
            fatal("hotgres: gres.conf: %s needs a Type that has a [type] "
                  "section of class %s in %s",
                  record->file, class_names[CLASS], pool->path);
        if (!is_slot(record->file) && pool_node && pool_type)
            fatal("hotgres: gres.conf: the local device %s has the pool's type "
                  "%s: give it a type of its own",
                  record->file, record->type_name);
    }
}

/* The classes before this one must leave its stretch of slots alone. */
static void check_room(slurm_list *records)
{
    for (int class = 0; node.slots && class < CLASS; class++) {
        const int room = FACTS->first - class_facts[class].first;
        uint64_t count = 0;

        FOR_EACH (const gres_slurmd_conf_t, record, records)
            if (class_find(record->name) == class && record->file)
                count += record->count;
        if (count > (uint64_t)room)
            fatal(
                "hotgres: a node with %s slots may have %d of gres/%s at most",
                class_names[CLASS], room, class_names[class]);
    }
}

static void check_node(slurm_list *records)
{
    struct err err;
    struct conf *pool = conf_load(nullptr, &err);

    if (!pool && node.slots)
        fatal("hotgres: %s", err.text);
    if (!pool)
        return;
    check_records(pool, records);
    check_room(records);
    if (node.slots && !gres_use_local_device_index())
        fatal(
            "hotgres: jobs could open each other's devices: put task/cgroup in "
            "TaskPlugin, and ConstrainDevices=yes in cgroup.conf");
    node.attach_timeout = pool->broker.attach_timeout;
    xfree(node.munge_socket);
    node.munge_socket = xstrdup(pool->broker.munge_socket);
    conf_free(pool);
}

int gres_p_node_config_load(slurm_list *records, node_config_load_t *config)
{
    const int rc = STOCK(gres_p_node_config_load)(records, config);

    if (rc == SLURM_SUCCESS && running_in_slurmd()) {
        find_slots();
        check_node(records);
    }
    return rc;
}

/* After an upgrade a new slurmstepd reads what an old slurmd packs. So a field
 * may only be added at the end, and must be optional to its reader. */
void gres_p_send_stepd(buf_t *buffer)
{
    STOCK(gres_p_send_stepd)(buffer);
    pack32((uint32_t)node.attach_timeout, buffer);
    packstr(node.munge_socket, buffer);
}

void gres_p_recv_stepd(buf_t *buffer)
{
    uint32_t timeout = 0;
    uint32_t length = 0;

    STOCK(gres_p_recv_stepd)(buffer);
    if (unpack32(&timeout, buffer) != SLURM_SUCCESS ||
        unpackstr_xmalloc(&node.munge_socket, &length, buffer) != SLURM_SUCCESS)
        fatal("hotgres: slurmd runs without the plugins in " PLUGIN_DIR
              ": restart it");
    node.attach_timeout = (int)timeout;
    node.cloned_hooks = SITE_CLONES_HOOKS;
    find_slots();
}

static void note_entries(slurm_list *devices, slurm_list *own)
{
    FOR_EACH (const gres_device_t, device, devices) {
        FOR_EACH (const gres_device_t, one, own) {
            if (!is_slot(one->path) || strcmp(one->path, device->path) != 0 ||
                entry_count == sizeof(entries) / sizeof(*entries))
                continue;
            entries[entry_count].device = device;
            entries[entry_count++].slot = FACTS->first + one->index;
        }
    }
}

/* Slurm writes one cgroup rule per path, and 22.05 drops them all when cgroup
 * v2 gets about twenty. So all slots take one path, and cost one rule. Slurm
 * marks the first entry of a path whenever it marks any: that is a spare. */
static void merge_slots(slurm_list *own)
{
    gres_device_t *spare = xmalloc(sizeof(*spare));

    *spare = *entries[0].device;
    spare->path = xstrdup(SLOT_DIR);
    spare->unique_id = nullptr;
    for (size_t i = 0; i < entry_count; i++)
        entries[i].device->path[strlen(SLOT_DIR)] = '\0';
    list_prepend(own, spare);
}

/* The stock plugin keeps its own list, to set the environment from. */
static slurm_list *list_for_cgroups(void)
{
    slurm_list *own = STOCK(gres_p_get_devices)();

    note_entries(own, own);
    for (size_t i = 0;
         CLASS == DEVICE_GPU && i < sizeof(sharing_plugins) / sizeof(char *);
         i++) {
        void *plugin = dlopen(sharing_plugins[i], RTLD_LAZY | RTLD_NOLOAD);
        typeof(&gres_p_get_devices) get_devices =
            plugin ? dlsym(plugin, "gres_p_get_devices") : nullptr;

        if (get_devices)
            note_entries(get_devices(), own);
        if (plugin)
            dlclose(plugin);
    }
    slurm_list *copy = list_shallow_copy(own);
    merge_slots(copy);
    return copy;
}

slurm_list *gres_p_get_devices(void)
{
    static slurm_list *devices;

    if (!node.slots || !running_in_slurmstepd())
        return STOCK(gres_p_get_devices)();
    if (!node.gated)
        fatal("hotgres: this node has pool slots, so plugstack.conf needs the "
              "line: required spank_hotgres.so");
    if (!devices)
        devices = list_for_cgroups();
    return devices;
}
