/* SPDX-License-Identifier: GPL-2.0-or-later */
/* While a device is its owner's, the agent only reads it. It goes back once no
 * borrower holds it and it is clear, with its nodes as the system had them. */
#include "agent/home.h"

#include "agent/inventory.h"
#include "agent/work.h"

enum {
    RETRIES_MAX = 6 /* that double the pause: from 1 s to about a minute */
};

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
    return nullptr;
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

bool home_awaits_clearing(const struct device *device)
{
    return device->fixed && device->borrowed && home_wants(device);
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
    device->fresh = device->lent = device->withheld = false;
    device->borrowed = device->clear_wanted = device->clean = false;
    open_nodes(device);
    g_message("%s is back with its owner", device->name);
}

static bool may_hand_back(const struct device *device)
{
    /* A lasting fault stops even the clearing that does nothing. */
    const bool excused = device->fixed && device->fault && !device->holder &&
                         device->type->clear == CONF_CLEAR_NONE &&
                         device_is_settled(device);

    return (!device->borrowed || excused) &&
           (device->fixed || !device->awaited);
}

static gboolean try_again(void *data)
{
    struct device *device = data;

    device->retry = 0;
    device->retries = MIN(device->retries + 1, RETRIES_MAX + 1);
    device->search = SEARCH_WANTED;
    forget_fault(device);
    device_verify(device);
    return G_SOURCE_REMOVE;
}

/* A fixed device is open to its owner during a loan, but not with a borrower's
 * data in it. No fault ends the attempts to clear it for an owner who waits. */
static void withhold_if_due(struct device *device)
{
    const bool due = device->fixed && device->borrowed &&
                     json_object_size(device->runs) == 0 &&
                     (device->fault || device->withheld);

    if (due != device->withheld) {
        device->withheld = due;
        if (due)
            g_warning("%s is closed to its owner until it is cleared: %s",
                      device->name, device->fault);
        device_guard_nodes(device);
    }
    if (!due || !home_wants(device)) {
        g_clear_handle_id(&device->retry, g_source_remove);
        device->retries = 0;
    } else if (device->fault && !device->work && !device->retry) {
        device->retry = g_timeout_add(
            device->retries ? 500U << device->retries : 0, try_again, device);
    }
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
    withhold_if_due(device);
}
