/* SPDX-License-Identifier: GPL-2.0-or-later */
/* While a device is its owner's, the agent only reads it. It goes back once no
 * borrower holds it and it is clear, with its nodes as the system had them. */
#include "agent/home.h"

#include "agent/inventory.h"
#include "agent/work.h"

static bool is_fixed(const struct device *device,
                     const struct conf_device *named)
{
    const struct conf *conf = device->inventory->conf;

    return conf_is_fixed(&conf->fabrics[conf_find_fabric(conf, named->fabric)]);
}

const char *home_fixed_name(const struct device *device)
{
    const struct home *home = device->inventory->home;

    for (guint i = 0; home && i < home->devices->len; i++) {
        const struct conf_device *named = home->devices->pdata[i];

        if (g_ascii_strcasecmp(named->id, device->pci.address) == 0 &&
            is_fixed(device, named))
            return named->section.name;
    }
    return NULL;
}

void home_recognize(struct device *device)
{
    const struct home *home = device->inventory->home;
    const bool was_at_home = device->at_home;

    device->at_home = device->fixed = false;
    for (guint i = 0; home && i < home->devices->len; i++) {
        const struct conf_device *named = home->devices->pdata[i];

        if (g_ascii_strcasecmp(named->section.name, device->name) == 0) {
            device->at_home = true;
            device->fixed = is_fixed(device, named);
        }
    }
    if (device->at_home == was_at_home)
        return;
    device->owned = device->at_home && (!device->pooled || device->fixed) &&
                    json_object_size(device->runs) == 0;
    device->borrowed = !device->owned && !device->clean;
    if (device->owned) {
        device->fresh = false;
        device->search = SEARCH_DONE;
    }
}

bool home_wants(const struct device *device)
{
    return device->at_home && (device->owned || !device->inventory->home->lent);
}

void home_note_access(struct device *device, const struct devnode *node)
{
    g_autofree char *access = devnode_describe(device->pci.root, node);

    if (access)
        json_object_set_new(device->access, node->path, json_string(access));
}

static void forget_fault(struct device *device)
{
    g_clear_pointer(&device->fault, g_free);
    device->errors = pci_errors(&device->pci);
    device->prepared = false;
}

static void take(struct device *device)
{
    device->owned = device->clean = false;
    device->fresh = device->clear_wanted = true;
    device->search = SEARCH_WANTED;
    forget_fault(device);
    device_verify(device);
}

/* Where the agent itself made a node, it is opened to the owner alone. */
static void open_nodes(const struct device *device)
{
    const uid_t *owner = &device->inventory->home->owner;

    for (size_t i = 0; i < device->facts.own.count; i++) {
        const struct devnode *node = &device->facts.own.items[i];
        const char *access =
            json_string_value(json_object_get(device->access, node->path));
        bool changed = false;
        struct err err;

        if (!(access ? devnode_restore(device->pci.root, node, access, &err)
                     : devnode_restrict(device->pci.root, node, owner, 1,
                                        &changed, &err)))
            g_warning("%s: %s", device->name, err.text);
    }
}

static void hand_back(struct device *device)
{
    g_clear_pointer(&device->work, work_cancel);
    device_forget_holder(device);
    forget_fault(device);
    device->search = SEARCH_DONE;
    device->owned = true;
    device->fresh = device->lent = false;
    device->borrowed = device->clear_wanted = device->clean = false;
    open_nodes(device);
    g_message("%s is back with its owner", device->name);
}

/* A fixed device is never closed to its owner, so keeping it back after a
 * failure would protect nobody. */
static bool may_hand_back(const struct device *device)
{
    if (device->fixed)
        return !device->borrowed || device->fault;
    return !device->borrowed && !device->awaited;
}

void home_advance(struct device *device)
{
    if (!device->at_home || device->departure)
        return;
    if (device->inventory->home->lent) {
        if (device->owned)
            take(device);
    } else if (!device->owned && json_object_size(device->runs) == 0) {
        if (may_hand_back(device))
            hand_back(device);
        else if (!device->work)
            device->clear_wanted = true;
    }
}
