/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The kernel is asked to remove a device only when no run and no process has
 * it, from a child process, since it may never answer. A rescan never overlaps
 * a removal: it would find the device again, wired as it still is. */
#include "agent/eject.h"

#include "agent/work.h"

struct removal {
    const struct vendor *vendor;
    struct holders_query query;
    bool bound, daemon_holds;
};

struct checkup {
    const struct vendor *vendor;
    const char *root;
};

/* Answers with a state that the device does not keep. */
static void refuse(struct device *device, const char *reason)
{
    json_t *message = device_describe(device);

    json_object_set_new(message, "state", json_string("held"));
    json_object_set_new(message, "reason", json_string(reason));
    inventory_send(device->inventory, message);
}

void eject_order(struct device *device)
{
    if (!device->pooled) {
        refuse(device, "it is not a pool device");
    } else if (device->owned || device->fixed) {
        refuse(device, "it stays with its owner");
        device_must_report(device);
    } else if (json_object_size(device->runs) > 0) {
        refuse(device, "a job has it");
    } else if (device->departure == DEPARTURE_NONE) {
        device->departure = DEPARTURE_ORDERED;
        device->search = SEARCH_WANTED;
        inventory_touch(device->inventory);
    } else {
        device_must_report(device);
    }
}

/* Leaves the device alone, with the answer in the query, if the vendor's
 * daemon has not let go, or another process came while it was told to. */
static bool remove_if_free(struct removal *removal, bool quiesced,
                           struct err *err)
{
    if ((removal->daemon_holds || quiesced) &&
        !holders_find(&removal->query, 1, err))
        return false;
    return !removal->query.pid && pci_remove(&removal->query.pci, err);
}

static bool run_removal(void *block, struct err *err)
{
    struct removal *removal = block;
    const struct vendor *vendor = removal->vendor;
    const struct pci *pci = &removal->query.pci;
    bool changed = false;
    struct err ignored;

    const bool quiesce = removal->bound && vendor->quiesce;
    if ((!quiesce || vendor->quiesce(pci, &changed, err)) &&
        remove_if_free(removal, quiesce, err))
        return true;
    if (changed && !vendor->resume(pci, &ignored))
        err_prefix(err, "%s, after: ", ignored.text);
    return false;
}

static void on_removal_over(void *owner, const void *block, const char *failure)
{
    struct device *device = owner;
    const struct removal *removal = block;

    device->work = nullptr;
    /* The kernel may finish later: then its event tells, or the deadline. */
    if (pci_instance(&device->pci) != device->instance) {
        inventory_forget(device->inventory, device);
    } else if (removal->query.pid) {
        g_clear_handle_id(&device->deadline, g_source_remove);
        device_take_answer(device, &removal->query);
    } else if (failure) {
        g_clear_handle_id(&device->deadline, g_source_remove);
        device->departure = DEPARTURE_NONE;
        device_fail(device, "it cannot be removed: %s", failure);
        device_must_report(device);
        device_verify(device);
    }
}

static gboolean on_deadline(void *data)
{
    struct device *device = data;

    device->deadline = 0;
    g_clear_pointer(&device->work, work_cancel);
    if (pci_instance(&device->pci) != device->instance) {
        inventory_forget(device->inventory, device);
        return G_SOURCE_REMOVE;
    }
    device->departure = DEPARTURE_STUCK;
    device_fail(device, "the kernel has not removed it within %d s",
                device->inventory->conf->broker.detach_timeout);
    return G_SOURCE_REMOVE;
}

static void start_removal(struct device *device)
{
    static const struct work_kind kind = {"the removal", WORK_PROCESS,
                                          run_removal, on_removal_over};
    struct removal removal = {
        .vendor = device->vendor,
        .query = device_query(device),
        /* The vendor's tools cannot be asked about a GPU that is not well. */
        .bound = device->daemon_holds || (!device->awaited && !device->fault),
        .daemon_holds = device->daemon_holds,
    };

    removal.query.scope = HOLDERS_ALL;
    device->departure = DEPARTURE_UNDERWAY;
    g_clear_handle_id(&device->patience, g_source_remove);
    device->work = work_start(&kind, &removal, sizeof(removal), 0, device);
    device->deadline =
        g_timeout_add(device->inventory->conf->broker.detach_timeout * 1000U,
                      on_deadline, device);
}

static bool run_rescan(void *block, struct err *err)
{
    return pci_rescan(*(const char **)block, err);
}

static void on_rescan_over(void *owner, const void *, const char *failure)
{
    struct inventory *inventory = owner;

    inventory->rescan = nullptr;
    if (failure)
        g_warning("rescan the PCI bus: %s", failure);
    inventory_refresh(inventory);
}

void eject_order_rescan(struct inventory *inventory)
{
    inventory->rescan_wanted = true;
    for (guint i = 0; i < inventory->devices->len; i++) {
        const struct device *device = inventory->devices->pdata[i];

        /* Putting it off would be no better: the fabric lets go later. */
        if (device->departure >= DEPARTURE_UNDERWAY) {
            g_message("no rescan while %s is being removed",
                      device->pci.address);
            inventory->rescan_wanted = false;
        }
    }
    inventory_touch(inventory);
}

void eject_advance(struct inventory *inventory)
{
    static const struct work_kind kind = {"the rescan", WORK_PROCESS,
                                          run_rescan, on_rescan_over};

    if (inventory->rescan_wanted && !inventory->rescan) {
        inventory->rescan_wanted = false;
        inventory->rescan =
            work_start(&kind, &inventory->root, sizeof(inventory->root),
                       inventory->conf->broker.attach_timeout, inventory);
    }
    for (guint i = 0; !inventory->rescan && i < inventory->devices->len; i++) {
        struct device *device = inventory->devices->pdata[i];

        if (device->departure == DEPARTURE_CLEARED && device_is_settled(device))
            start_removal(device);
    }
}

static bool run_checkup(void *block, struct err *err)
{
    const struct checkup *checkup = block;

    return checkup->vendor->survived(checkup->root, err);
}

static void on_checkup_over(void *owner, const void *, const char *failure)
{
    struct inventory *inventory = owner;

    inventory->checkup = nullptr;
    if (failure)
        inventory_fault(inventory, failure);
}

/* Of several removals in a row, only the check after the last counts. */
void eject_check_driver(struct inventory *inventory,
                        const struct vendor *vendor)
{
    static const struct work_kind kind = {
        "the check of the driver", WORK_PROCESS, run_checkup, on_checkup_over};
    const struct checkup checkup = {vendor, inventory->root};

    if (!vendor->survived)
        return;
    g_clear_pointer(&inventory->checkup, work_cancel);
    inventory->checkup =
        work_start(&kind, &checkup, sizeof(checkup),
                   inventory->conf->broker.detach_timeout, inventory);
}
