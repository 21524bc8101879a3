/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A device as the broker hears of it, and as the next agent finds it. */
#include "agent/home.h"

static const char *find_state(const struct device *device, const char **reason)
{
    *reason = nullptr;
    if (device->departure == DEPARTURE_STUCK) {
        *reason = device->fault;
        return "stuck";
    }
    if (device->departure)
        return "ejecting";
    if (device->owned)
        return "owned";
    if ((*reason = device->holder))
        return "held";
    if ((*reason = device->fault))
        return "broken";
    if (device->awaited) {
        *reason =
            device->late ? device->awaited : "the kernel is not done with it";
        return "arriving";
    }
    if (device->fresh || (device->pooled && device->facts.needs_prepare)) {
        *reason = "it is being verified";
        return "arriving";
    }
    return "ready";
}

json_t *device_describe(const struct device *device)
{
    const char *reason = nullptr;
    const char *state = find_state(device, &reason);
    const uint32_t id = device->type->pci_id;
    char id_text[16];

    g_snprintf(id_text, sizeof(id_text), "%04x:%04x", id >> 16, id & 0xffff);
    return json_pack(
        "{s:s, s:s, s:s, s:s?, s:s?, s:s, s:b, s:b, s:s*, s:O*, s:o*}", "op",
        "device", "address", device->pci.address, "pci_id", id_text, "port",
        device->port, "uuid",
        device->facts.uuid[0] ? device->facts.uuid : nullptr, "state", state,
        "clean", device->clean, "arrived", device->pooled, "reason", reason,
        "link", device->link, "vram_gb",
        device->facts.vram_gb ? json_integer(device->facts.vram_gb) : nullptr);
}

static json_t *save_loan(const struct device *device)
{
    if (!device->lent && json_object_size(device->access) == 0 &&
        !device->at_home)
        return nullptr;
    return json_pack("{s:b, s:b, s:b, s:b, s:b, s:O}", "lent", device->lent,
                     "borrowed", device->borrowed, "withheld", device->withheld,
                     "at_home", device->at_home, "owned", device->owned,
                     "access", device->access);
}

/* The configuration may have changed since. */
static void restore_loan(struct device *device, const json_t *saved)
{
    const char *run = nullptr;
    json_t *uid = nullptr;

    device->lent = json_is_true(json_object_get(saved, "lent"));
    device->at_home = json_is_true(json_object_get(saved, "at_home"));
    device->owned = json_is_true(json_object_get(saved, "owned"));
    device->borrowed = !device->owned;
    json_object_update(device->access, json_object_get(saved, "access"));
    json_object_foreach (device->runs, run, uid)
        holders_add_user(&device->users, json_integer_value(uid));
    if (device->name)
        home_recognize(device);
    /* No step is let go before this is saved, and nobody else had it. */
    if (device->fixed && saved) {
        device->borrowed = json_is_true(json_object_get(saved, "borrowed"));
        device->withheld = json_is_true(json_object_get(saved, "withheld"));
    }
}

json_t *device_save(const struct device *device)
{
    return json_pack("{s:I, s:b, s:s*, s:s, s:O, s:b, s:b, s:i, s:s*, s:o*}",
                     "instance", (json_int_t)device->instance, "pooled",
                     device->pooled, "name", device->name, "uuid",
                     device->facts.uuid, "runs", device->runs, "clear",
                     device->clean || device->clear_wanted || device->work,
                     "flushed", device->flushed, "departure", device->departure,
                     "fault", device->fault_may_pass ? nullptr : device->fault,
                     "loan", save_loan(device));
}

/* The last agent may have died between opening the device and saving that, so
 * a clean device is cleared again. */
void device_restore(struct device *device, json_t *saved)
{
    json_int_t instance = 0;
    int pooled = 0;
    int clear = 0;
    int flushed = 0;
    int departure = 0;
    const char *name = nullptr;
    const char *uuid = nullptr;
    const char *fault = nullptr;
    json_t *runs = nullptr;

    if (json_unpack(saved, "{s:I, s:b, s?s, s:s, s:o, s:b, s:b, s:i, s?s}",
                    "instance", &instance, "pooled", &pooled, "name", &name,
                    "uuid", &uuid, "runs", &runs, "clear", &clear, "flushed",
                    &flushed, "departure", &departure, "fault", &fault) != 0 ||
        (uint64_t)instance != device->instance)
        return;
    device->pooled = pooled;
    device->name = g_strdup(name);
    g_strlcpy(device->facts.uuid, uuid, sizeof(device->facts.uuid));
    json_object_update(device->runs, runs);
    device->clear_wanted = clear;
    device->flushed = flushed;
    device->fault = g_strdup(fault);
    restore_loan(device, json_object_get(saved, "loan"));
    if (departure == DEPARTURE_STUCK)
        device->departure = DEPARTURE_STUCK;
    else if (departure != DEPARTURE_NONE)
        device->departure = DEPARTURE_ORDERED;
}

bool device_was_lost(const json_t *saved, uint64_t instance)
{
    return json_is_true(json_object_get(saved, "pooled")) &&
           json_integer_value(json_object_get(saved, "departure")) <
               DEPARTURE_UNDERWAY &&
           json_integer_value(json_object_get(saved, "instance")) !=
               (json_int_t)instance;
}
