/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Wiring and its judge. A call that breaks a rule is counted and still carried
 * out where a real fabric could not know better.
 */
#include "world.h"

#include "fault.h"

enum {
    NVIDIA = 0x10de,
    FIRST_INVENTED_ID = 0xf000
};

static const struct {
    const char *type;
    unsigned device_id, vram_gb;
} real_gpus[] = {
    {"a100", 0x20b0, 40}, {"h100", 0x2330, 80}, {"v100", 0x1db4, 16},
    {"p100", 0x15f8, 16}, {"t4", 0x1eb8, 16},
};

unsigned world_vram_gb(const struct model *model)
{
    for (size_t i = 0; i < G_N_ELEMENTS(real_gpus); i++)
        if (real_gpus[i].device_id == model->device_id)
            return real_gpus[i].vram_gb;
    return 0;
}

static const struct model other_classes[] = {
    {"u280", 0x10ee, 0x500c, CLASS_FPGA},
    {"cx6", 0x15b3, 0x101b, CLASS_NIC},
};

static const char *class_of(const struct model *model)
{
    if (model->class_code == CLASS_FPGA)
        return "fpga";
    return model->class_code == CLASS_NIC ? "nic" : "gpu";
}

bool model_is_pooled(const struct model *model)
{
    return model->class_code == CLASS_GPU || model->class_code == CLASS_FPGA ||
           model->class_code == CLASS_NIC;
}

struct host *world_host(const struct world *world, const char *name)
{
    for (unsigned i = 0; i < world->hosts->len; i++) {
        struct host *host = world->hosts->pdata[i];
        if (g_str_equal(host->name, name))
            return host;
    }
    return nullptr;
}

struct fabric *world_fabric(const struct world *world, const char *name)
{
    for (unsigned i = 0; i < world->fabrics->len; i++) {
        struct fabric *fabric = world->fabrics->pdata[i];
        if (g_str_equal(fabric->name, name))
            return fabric;
    }
    return nullptr;
}

struct device *world_device(const struct world *world, const char *name)
{
    for (unsigned i = 0; i < world->devices->len; i++) {
        struct device *device = world->devices->pdata[i];
        if (g_str_equal(device->name, name))
            return device;
    }
    return nullptr;
}

struct adapter *fabric_adapter(const struct fabric *fabric,
                               const struct host *host)
{
    for (unsigned i = 0; i < fabric->adapters->len; i++) {
        struct adapter *adapter = fabric->adapters->pdata[i];
        if (adapter->host == host)
            return adapter;
    }
    return nullptr;
}

static const struct model *gpu_model(struct world *world, const char *type)
{
    for (size_t i = 0; i < G_N_ELEMENTS(other_classes); i++)
        if (g_str_equal(other_classes[i].type, type))
            return &other_classes[i];
    for (unsigned i = 0; i < world->models->len; i++) {
        const struct model *known = world->models->pdata[i];
        if (g_str_equal(known->type, type))
            return known;
    }
    struct model *model = g_new(struct model, 1);
    *model = (struct model){g_strdup(type), NVIDIA,
                            FIRST_INVENTED_ID + world->models->len, CLASS_GPU};
    for (size_t i = 0; i < G_N_ELEMENTS(real_gpus); i++)
        if (g_str_equal(real_gpus[i].type, type))
            model->device_id = real_gpus[i].device_id;
    if (world->gpu_id) {
        char *colon = nullptr;

        model->vendor_id =
            (unsigned)g_ascii_strtoull(world->gpu_id, &colon, 16);
        model->device_id = (unsigned)g_ascii_strtoull(colon + 1, nullptr, 16);
    }
    g_ptr_array_add(world->models, model);
    return model;
}

static struct device *add_device(struct world *world, const char *name,
                                 const struct model *model)
{
    struct device *device = g_new0(struct device, 1);
    g_autofree char *sum =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);

    device->name = g_strdup(name);
    device->uuid = g_strdup_printf("GPU-%.8s-%.4s-%.4s-%.4s-%.12s", sum,
                                   sum + 8, sum + 12, sum + 16, sum + 20);
    device->model = model;
    device->number = world->devices->len;
    device->changed = g_get_real_time() / 1000;
    g_ptr_array_add(world->devices, device);
    return device;
}

struct device *world_add_card(struct fabric *fabric, const char *name,
                              const struct model *model)
{
    struct device *device = add_device(fabric->world, name, model);

    device->fabric = fabric;
    /* A fabric's other cards come first, and share an enclosure. */
    if (model_is_pooled(model) && fabric->gpus++ % fabric->enclosure_size == 0)
        fabric->world->enclosures++;
    device->enclosure =
        g_strdup_printf("U%06u", fabric->world->enclosures + fabric->index);
    return device;
}

struct device *world_add_gpu(struct world *world, const char *type,
                             struct fabric *fabric, struct host *host)
{
    const struct model *model = gpu_model(world, type);
    unsigned built_in = 0;

    if (fabric) {
        unsigned before = 0;

        for (unsigned i = 0; i < world->devices->len; i++) {
            const struct device *other = world->devices->pdata[i];
            before +=
                other->fabric && other->model->class_code == model->class_code;
        }
        g_autofree char *name =
            g_strdup_printf("%s%u", class_of(model), before);
        return world_add_card(fabric, name, model);
    }
    for (unsigned i = 0; i < world->devices->len; i++) {
        const struct device *other = world->devices->pdata[i];
        built_in += !other->fabric && other->host == host;
    }
    g_autofree char *name = g_strdup_printf("%s-gpu%u", host->name, built_in);
    struct device *device = add_device(world, name, model);
    device->host = host;
    device->port = built_in;
    world->hardware->plug(world, device);
    return device;
}

bool world_wait(struct world *world, int ms, unsigned fault, const bool *abort)
{
    gint64 end = g_get_monotonic_time() + (gint64)ms * 1000;

    while (!(abort && *abort)) {
        if (fault && !fault_stands(world, fault))
            return true;
        if (ms == FOREVER)
            g_cond_wait(&world->changed, &world->lock);
        else if (!ms || !g_cond_wait_until(&world->changed, &world->lock, end))
            return !(abort && *abort);
    }
    return false;
}

static bool is_plugged(const struct device *device)
{
    return device->host && !device->dead;
}

/* Returns the fabric's host limit when no port is free. */
static unsigned choose_port(const struct adapter *adapter,
                            const struct device *device)
{
    const GArray *order = adapter->host->port_order;
    unsigned limit = adapter->fabric->host_limit;
    unsigned port = 0;

    for (unsigned i = 0; i < order->len; i++) {
        unsigned wanted = g_array_index(order, unsigned, i);
        if (wanted < limit && !adapter->wired[wanted])
            return wanted;
    }
    for (unsigned i = 0; i < limit; i++)
        if (!adapter->wired[i] && adapter->last[i] == device)
            return i;
    while (port < limit && adapter->wired[port])
        port++;
    return port;
}

enum outcome world_rewire(struct device *device, struct host *host)
{
    struct fabric *fabric = device->fabric;
    struct world *world = fabric->world;
    struct adapter *to = host ? fabric_adapter(fabric, host) : nullptr;
    unsigned port = to ? choose_port(to, device) : 0;

    if (device->host == host)
        return OUTCOME_DONE;
    if (port == fabric->host_limit)
        return OUTCOME_HOST_FULL;

    if (is_plugged(device))
        world->hardware->unplug(world, device);
    if (device->host)
        fabric_adapter(fabric, device->host)->wired[device->port] = nullptr;
    g_message("%s: %s -> %s", device->name,
              device->host ? device->host->name : "pool",
              host ? host->name : "pool");
    device->host = host;
    device->port = port;
    device->changed = g_get_real_time() / 1000;
    if (to)
        to->wired[port] = to->last[port] = device;
    if (is_plugged(device))
        world->hardware->plug(world, device);
    return OUTCOME_DONE;
}

/* Takes the message. */
static void add_violation(struct world *world, char *message)
{
    g_message("VIOLATION: %s", message);
    g_ptr_array_add(world->violations, message);
}

/* Counts a violation, and returns true, if the device may not leave yet. */
static bool judge_pull(struct world *world, struct device *device)
{
    if (!is_plugged(device) || !world->hardware->holds(world, device))
        return false;
    add_violation(world, g_strdup_printf("%s pulled from %s, which held it",
                                         device->name, device->host->name));
    return true;
}

static enum outcome detach(struct world *world, struct device *device,
                           const bool *abort)
{
    /* A fabric may cut the link at any moment of the call. */
    bool judged = judge_pull(world, device);

    if (!world_wait(world, world->detach_ms, 0, abort))
        return OUTCOME_ABORTED;
    if (!judged)
        judge_pull(world, device);
    world->detaches += device->host != nullptr;
    return world_rewire(device, nullptr);
}

static enum outcome attach(struct world *world, struct device *device,
                           struct host *host)
{
    if (device->host == host)
        return OUTCOME_DONE;
    if (device->host)
        add_violation(world, g_strdup_printf("%s given to %s while %s had it",
                                             device->name, host->name,
                                             device->host->name));
    if (world_rewire(device, host) == OUTCOME_HOST_FULL) {
        add_violation(world, g_strdup_printf("%s sent to %s, which was full",
                                             device->name, host->name));
        return OUTCOME_HOST_FULL;
    }
    world->attaches++;
    return OUTCOME_DONE;
}

enum outcome world_call(struct device *device, struct host *host,
                        const bool *abort)
{
    struct world *world = device->fabric->world;

    if (!host)
        return detach(world, device, abort);
    return world_wait(world, world->attach_ms, 0, abort)
               ? attach(world, device, host)
               : OUTCOME_ABORTED;
}

void world_judge_pull(struct device *device)
{
    judge_pull(device->fabric->world, device);
}

enum outcome world_call_now(struct device *device, struct host *host)
{
    struct world *world = device->fabric->world;

    if (host)
        return attach(world, device, host);
    judge_pull(world, device);
    world->detaches += device->host != nullptr;
    return world_rewire(device, nullptr);
}

void world_faults_changed(struct world *world)
{
    for (unsigned i = 0; i < world->devices->len; i++) {
        struct device *device = world->devices->pdata[i];
        bool was_plugged = is_plugged(device);

        device->dead = fault_on_device(world, FAULT_PULL, device, nullptr);
        if (was_plugged && device->dead)
            world->hardware->unplug(world, device);
        else if (was_plugged)
            world->hardware->faults_changed(world, device);
        else if (is_plugged(device))
            world->hardware->plug(world, device);
    }
    g_cond_broadcast(&world->changed);
}

static json_t *device_view(const struct world *world,
                           const struct device *device, bool verbose)
{
    json_t *view = json_pack("{ss ss? ss?}", "name", device->name, "host",
                             device->host ? device->host->name : nullptr,
                             "enclosure", device->enclosure);

    if (!verbose)
        return view;
    json_object_update_new(
        view, json_pack("{ss ss ss? so?}", "type", device->model->type, "uuid",
                        device->uuid, "fabric",
                        device->fabric ? device->fabric->name : nullptr, "port",
                        device->host ? json_integer(device->port) : nullptr));
    if (is_plugged(device))
        world->hardware->describe(device, view);
    return view;
}

json_t *world_view(const struct world *world, bool verbose)
{
    json_t *pool = json_array();
    g_autoptr(json_t) others = json_array();
    g_autoptr(json_t) reasons = json_array();

    for (unsigned i = 0; i < world->devices->len; i++) {
        const struct device *device = world->devices->pdata[i];
        bool pooled = device->fabric && model_is_pooled(device->model);
        json_array_append_new(pooled ? pool : others,
                              device_view(world, device, verbose));
    }
    for (unsigned i = 0; i < world->violations->len; i++)
        json_array_append_new(reasons,
                              json_string(world->violations->pdata[i]));

    json_t *view = json_pack("{so si si si}", "devices", pool, "attaches",
                             world->attaches, "detaches", world->detaches,
                             "violations", world->violations->len);
    if (verbose)
        json_object_update_new(
            view, json_pack("{si si si sO sO si si}", "strikes", world->strikes,
                            "transactions", world->transactions, "logins",
                            world->logins, "reasons", reasons, "others", others,
                            "calls", world->calls, "calls_in_flight",
                            world->calls_in_flight));
    return view;
}
