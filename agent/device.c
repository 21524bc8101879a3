/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A pool device's nodes are open to the users of its runs and to nobody else.
 * It is ready only when verified, and found without holders after its nodes
 * were last open to anyone. */
#include "agent/device.h"

#include <glib-unix.h>

#include "agent/claims.h"
#include "agent/guard.h"
#include "agent/home.h"
#include "agent/inventory.h"
#include "agent/work.h"
#include "daemon/channel.h"

enum {
    /* The kernel announces a device before it assigns the BARs, unbinds the
     * driver before it announces a removal, and says nothing if it stops in
     * between. */
    PATIENCE_MS = 2000,
    /* A holder's exit is an event, but its closing of a file is not. */
    HOLDER_RETRY_MS = 1000,
    BYTES_PER_TIMEOUT = 1 << 30,
    TIMEOUTS_MAX = 512,
};

/* What a child process works on. */
struct errand {
    const struct vendor *vendor;
    struct pci pci;
    struct facts facts;
};

static void set_text(char **field, const char *text)
{
    g_free(*field);
    *field = text ? g_utf8_make_valid(text, -1) : nullptr;
}

static bool is_granted(const struct device *device)
{
    return json_object_size(device->runs) > 0;
}

void device_fail(struct device *device, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    set_text(&device->fault, text);
    device->fault_may_pass = false;
    device->clean = false;
    inventory_touch(device->inventory);
}

static void fail_for_now(struct device *device, const char *cause)
{
    if (device->fault && !device->fault_may_pass)
        return;
    device_fail(device, "%s", cause);
    device->fault_may_pass = true;
}

void device_must_report(struct device *device)
{
    g_clear_pointer(&device->reported, json_decref);
    inventory_touch(device->inventory);
}

static void want_search(struct device *device)
{
    device->search = SEARCH_WANTED;
    inventory_touch(device->inventory);
}

static bool is_guarded(const struct device *device, const struct devnode *node)
{
    return guard_find(device->inventory->guard, node->number) != nullptr;
}

struct devnodes device_job_nodes(const struct device *device)
{
    struct devnodes nodes = {};

    for (size_t i = 0; i < device->facts.own.count; i++)
        if (is_guarded(device, &device->facts.own.items[i]))
            nodes.items[nodes.count++] = device->facts.own.items[i];
    return nodes;
}

/* A node that cgroups do not guard stays closed even to the device's users.
 * Returns whether any node allowed something else before. */
static bool restrict_nodes(struct device *device)
{
    uid_t *users = g_new(uid_t, json_object_size(device->runs) + 1);
    size_t count = 0;
    const char *run = nullptr;
    json_t *uid = nullptr;
    const bool shared = device->fixed && !device->withheld;
    bool any = false;

    json_object_foreach (device->runs, run, uid)
        users[count++] = json_integer_value(uid);
    if (shared)
        users[count++] = device->inventory->home->owner;
    for (size_t i = 0; i < device->facts.own.count; i++) {
        const struct devnode *node = &device->facts.own.items[i];
        bool changed = false;
        struct err err;

        if (device->inventory->home)
            home_note_access(device, node);
        /* The owner, who is last, keeps every node of a fixed device. */
        const size_t first = is_guarded(device, node) ? 0 : count - shared;
        if (!devnode_restrict(device->pci.root, node, users + first,
                              count - first, &changed, &err))
            fail_for_now(device, err.text);
        any |= changed;
    }
    g_free(users);
    return any;
}

void device_guard_nodes(struct device *device)
{
    if (!device->pooled || device->owned ||
        device->departure >= DEPARTURE_UNDERWAY || !restrict_nodes(device) ||
        is_granted(device))
        return;
    /* Somebody may have slipped in, and written. */
    device->clear_wanted |= device->clean || device->work;
    device->clean = false;
    want_search(device);
}

/* Nodes that it no longer has are removed, unless they have a new owner. */
static void set_nodes(struct device *device, const struct devnodes *nodes)
{
    const struct devnodes old = device->facts.own;

    device->facts.own = *nodes;
    for (size_t i = 0; device->pooled && !device->owned && i < old.count; i++)
        if (!inventory_has_node(device->inventory, old.items[i].number))
            devnode_remove(device->pci.root, &old.items[i]);
}

void device_drop_nodes(struct device *device)
{
    set_nodes(device, &(const struct devnodes){});
}

static void check_errors(struct device *device)
{
    const uint64_t errors = pci_errors(&device->pci);

    if (errors > device->errors)
        device_fail(device,
                    "it has had %" G_GUINT64_FORMAT
                    " uncorrectable PCIe errors",
                    errors);
    device->errors = errors;
}

static void read_link(struct device *device)
{
    g_autofree char *width = pci_read(&device->pci, "current_link_width");
    g_autofree char *speed = pci_read(&device->pci, "current_link_speed");

    json_decref(device->link);
    device->link = width && speed ? json_pack("{s:i, s:s}", "width",
                                              (int)strtol(width, nullptr, 10),
                                              "speed", speed)
                                  : nullptr;
}

static struct claim as_claim(const struct device *device)
{
    return (struct claim){device->pci.address, device->type->pci_id,
                          device->facts.uuid};
}

static void join_pool(struct device *device, const char *name)
{
    const struct claim claim = as_claim(device);
    g_autofree char *old = g_steal_pointer(&device->name);

    device->name = g_strdup(name);
    if (old && strcmp(old, name) != 0)
        claims_remove(device->inventory->claims, old);
    claims_add(device->inventory->claims, device->name, &claim);
    home_recognize(device);
    if (device->pooled)
        return;
    device->pooled = true;
    device->fresh = !device->owned;
    if (device->fresh)
        want_search(device);
    inventory_locals_changed(device->inventory);
}

/* Returns whether the driver has finished with it. */
static bool read_facts(struct device *device, struct err *err)
{
    struct facts facts = {};
    const bool complete = pci_has(&device->pci, "driver")
                              ? device->vendor->read(&device->pci, &facts, err)
                              : err_set(err, "no driver has taken it");

    if (!facts.uuid[0] && device->facts.uuid[0]) {
        memcpy(facts.uuid, device->facts.uuid, sizeof(facts.uuid));
        facts.needs_prepare &= !device->prepared;
    }
    if (!facts.vram_gb)
        facts.vram_gb = device->facts.vram_gb;
    if (facts.own.count > device->facts.own.count && device->pooled &&
        !device->owned && !is_granted(device))
        want_search(device);
    set_nodes(device, &facts.own);
    device->facts = facts;
    const struct claim claim = as_claim(device);
    const char *name = device->name;
    if (!device->pooled)
        name = claims_find(device->inventory->claims, &claim);
    if (!name)
        name = home_fixed_name(device);
    if (name)
        join_pool(device, name);
    return complete;
}

static bool check_nodes(const struct device *device, struct err *err)
{
    const struct facts *facts = &device->facts;

    for (size_t i = 0; i < facts->shared.count; i++)
        if (!devnode_make(device->pci.root, &facts->shared.items[i], 0666, err))
            return false;
    if (device_job_nodes(device).count == 0)
        return err_set(err,
                       "steps are not guarded against %s (%u:%u): name its "
                       "driver in char_drivers of [type %s]",
                       facts->own.items->path, major(facts->own.items->number),
                       minor(facts->own.items->number),
                       device->type->section.name);
    return !(facts->needs_prepare && device->prepared) ||
           err_set(err, "its driver has not registered all shared nodes");
}

static gboolean on_patience_over(void *data)
{
    struct device *device = data;
    struct err err;

    device->late = true;
    device_verify(device);
    g_clear_handle_id(&device->patience, g_source_remove);
    if (!pci_check_bars(&device->pci, &err))
        fail_for_now(device, err.text);
    else if (device->awaited && is_granted(device))
        device_fail(device, "it is in use, but %s", device->awaited);
    return G_SOURCE_REMOVE;
}

void device_verify(struct device *device)
{
    struct err awaited;
    struct err bars;
    struct err err;

    if (device->departure >= DEPARTURE_UNDERWAY)
        return;
    inventory_touch(device->inventory);
    if (device->fault_may_pass)
        set_text(&device->fault, nullptr);
    const bool complete = read_facts(device, &awaited);
    const bool assigned = pci_check_bars(&device->pci, &bars);
    set_text(&device->awaited,
             complete ? nullptr : (assigned ? awaited.text : bars.text));
    /* A local device is not waited for. */
    device->late = !complete && (device->late || !device->pooled);
    read_link(device);
    if (!device->pooled || device->owned)
        return;
    inventory_watch_nodes(device->inventory, &device->facts.own);
    device_guard_nodes(device);
    check_errors(device);
    if (complete && !assigned)
        fail_for_now(device, bars.text);
    else if (complete && !check_nodes(device, &err))
        fail_for_now(device, err.text);
    if (complete)
        g_clear_handle_id(&device->patience, g_source_remove);
    else if (!device->patience)
        device->patience = g_timeout_add(PATIENCE_MS, on_patience_over, device);
}

void device_claim(struct device *device, const char *name)
{
    const bool was_local = !device->pooled;

    join_pool(device, name);
    if (was_local)
        device_verify(device);
    inventory_touch(device->inventory);
}

void device_clear(struct device *device)
{
    device_must_report(device);
    if (!device->pooled || device->owned || is_granted(device) || device->clean)
        return;
    device->clear_wanted = true;
    /* The order is also how a broken device gets another chance. */
    if (device->fault) {
        set_text(&device->fault, nullptr);
        device->prepared = false;
        device_verify(device);
        want_search(device);
    }
}

bool device_is_settled(const struct device *device)
{
    return device->search == SEARCH_DONE && !device->work;
}

bool device_is_ready(const struct device *device)
{
    return device->pooled && !home_wants(device) && device_is_settled(device) &&
           !device->awaited && !device->holder && !device->fault &&
           !device->clear_wanted && device->departure == DEPARTURE_NONE;
}

bool device_is_on_its_way(const struct device *device)
{
    return !device->holder && !device->fault && !device->late;
}

bool device_is_open_to(const struct device *device, const char *run)
{
    return json_object_get(device->runs, run) != nullptr;
}

bool device_open(struct device *device, const char *run, uid_t uid)
{
    /* Only some drivers make the kernel announce an error. */
    check_errors(device);
    if (device->fault)
        return false;
    json_object_set_new(device->runs, run, json_integer(uid));
    holders_add_user(&device->users, uid);
    device->clean = false;
    device->borrowed = true;
    /* The broker grants nothing that a crashed host may have left data in. */
    device->flushed = true;
    restrict_nodes(device);
    inventory_touch(device->inventory);
    return !device->fault;
}

void device_close(struct device *device, const char *run)
{
    if (json_object_del(device->runs, run) != 0)
        return;
    restrict_nodes(device);
    check_errors(device);
    device_must_report(device);
    if (is_granted(device))
        return;
    device->clear_wanted = true;
    want_search(device);
}

struct holders_query device_query(const struct device *device)
{
    const struct devnodes nodes = device_job_nodes(device);
    struct holders_query query = {
        .pci = device->pci,
        .nodes = device->facts.own,
        .users = device->users,
        .agent = getpid(),
        .daemon = device->vendor->daemon,
        .scope = device->holder ? device->held_scope : HOLDERS_USERS,
    };

    if (!device->departure && (device->fixed || home_wants(device)))
        query.owner = device->inventory->home->owner;
    /* What is lent from here may have to leave, and root's X may have it. */
    else if (device->departure || device->at_home)
        query.scope = HOLDERS_FOREIGN;
    if (device->fresh && !device->departure && nodes.count > 0)
        query.leftovers =
            *guard_find(device->inventory->guard, nodes.items->number);
    return query;
}

static void stop_watching_holder(struct device *device)
{
    g_clear_handle_id(&device->holder_timer, g_source_remove);
    g_clear_handle_id(&device->holder_watch, g_source_remove);
}

void device_forget_holder(struct device *device)
{
    stop_watching_holder(device);
    set_text(&device->holder, nullptr);
}

static gboolean on_holder_timer(void *device)
{
    stop_watching_holder(device);
    want_search(device);
    return G_SOURCE_REMOVE;
}

void device_take_answer(struct device *device,
                        const struct holders_query *answer)
{
    const bool was_held = device->holder != nullptr;

    stop_watching_holder(device);
    inventory_touch(device->inventory);
    device->search = SEARCH_DONE;
    device->daemon_holds = answer->daemon_holds;
    set_text(&device->holder, answer->pid ? answer->holder : nullptr);
    if (!answer->pid) {
        if (json_object_size(device->runs) == 0)
            device->users.count = 0;
        device->fresh = false;
        device->clear_wanted |= was_held;
        if (device->departure == DEPARTURE_ORDERED)
            device->departure = DEPARTURE_CLEARED;
        return;
    }
    if (device->departure)
        device_must_report(device);
    device->departure = DEPARTURE_NONE;
    device->held_scope = answer->scope;
    device->clean = false;
    device->holder_timer =
        g_timeout_add(HOLDER_RETRY_MS, on_holder_timer, device);
    device->holder_watch = work_watch_pid(answer->pid, on_holder_timer, device);
    /* Its owner must not have to wait for what a borrower has left behind. */
    if (device->lent && answer->user_holds) {
        g_message("%s is lent, so this is killed: %s", device->name,
                  device->holder);
        kill(answer->pid, SIGKILL);
    }
}

static void start_errand(struct device *device, const struct work_kind *kind,
                         int timeout)
{
    const struct errand errand = {device->vendor, device->pci, device->facts};

    device->work = work_start(kind, &errand, sizeof(errand), timeout, device);
}

static bool prepare(void *block, struct err *err)
{
    struct errand *errand = block;

    return errand->vendor->prepare(&errand->pci, &errand->facts, err);
}

static void on_prepared(void *owner, const void *block, const char *failure)
{
    struct device *device = owner;
    const struct errand *errand = block;

    device->work = nullptr;
    device->prepared = true;
    if (failure) {
        device_fail(device, "%s", failure);
        return;
    }
    g_strlcpy(device->facts.uuid, errand->facts.uuid, VENDOR_UUID_SIZE);
    device_verify(device);
}

static bool overwrite(void *block, struct err *err)
{
    struct errand *errand = block;
    const struct vendor *vendor = errand->vendor;

    if (!vendor->overwrite(&errand->pci, err))
        return false;
    if (!errand->facts.vram_gb && vendor->memory_size)
        errand->facts.vram_gb = vendor->memory_size(&errand->pci);
    return true;
}

/* The block is NULL if no overwrite was needed. */
static void on_cleared(void *owner, const void *block, const char *failure)
{
    struct device *device = owner;
    const struct errand *errand = block;

    device->work = nullptr;
    inventory_touch(device->inventory);
    if (failure) {
        device_fail(device, "it cannot be cleared: %s", failure);
        return;
    }
    if (errand)
        device->facts.vram_gb = errand->facts.vram_gb;
    device->flushed = true;
    device->clean = !device->clear_wanted && !device->fault;
    device->borrowed = device->borrowed && !device->clean;
}

/* A large memory gets longer, enough for it to be written uncached. */
static int overwrite_timeout(const struct device *device)
{
    const uint64_t parts = pci_memory_size(&device->pci) / BYTES_PER_TIMEOUT;

    return (int)CLAMP(parts, 1, TIMEOUTS_MAX) *
           device->inventory->conf->broker.detach_timeout;
}

/* What costs nothing is done unasked. A driver that scrubs wipes what is freed,
 * but not what a host that crashed never freed. An owner who waits for a
 * device gets an overwrite in place of a scrub that is switched off. */
static void clear_if_due(struct device *device)
{
    static const struct work_kind kind = {"the overwrite", WORK_PROCESS,
                                          overwrite, on_cleared};
    const struct vendor *vendor = device->vendor;
    const bool wanted = device->clear_wanted;
    const bool exempt = device->type->clear == CONF_CLEAR_NONE;
    struct err err;

    device->clear_wanted = false;
    if (device->clean || is_granted(device))
        return;
    const bool scrubs =
        !exempt && vendor->scrubs && vendor->scrubs(&device->pci, &err);
    if (!exempt && vendor->scrubs && !scrubs && !home_awaits_clearing(device))
        on_cleared(device, nullptr, err.text);
    else if (exempt || (scrubs && device->flushed))
        on_cleared(device, nullptr, nullptr);
    else if (wanted)
        start_errand(device, &kind, overwrite_timeout(device));
}

void device_advance(struct device *device)
{
    static const struct work_kind kind = {"the driver's set-up", WORK_PROCESS,
                                          prepare, on_prepared};

    if (!device->pooled || device->owned || !device_is_settled(device) ||
        device->departure || device->awaited || device->holder || device->fault)
        return;
    if (device->facts.needs_prepare && !device->prepared)
        start_errand(device, &kind,
                     device->inventory->conf->broker.attach_timeout);
    else
        clear_if_due(device);
}

struct device *device_new(struct inventory *inventory, const struct pci *pci,
                          bool arrived, json_t *saved)
{
    const uint32_t id = pci_id(pci);
    const int type = conf_find_pci_id(inventory->conf, id);

    if (type < 0)
        return nullptr;
    struct device *device = g_new(struct device, 1);
    *device = (struct device){
        .inventory = inventory,
        .pci = *pci,
        .instance = pci_instance(pci),
        .type = &inventory->conf->types[type],
        .vendor = vendor_for(&inventory->conf->types[type]),
        .port = pci_port(pci),
        .errors = pci_errors(pci),
        .pooled = arrived,
        .runs = json_object(),
        .access = json_object(),
    };
    if (saved)
        device_restore(device, saved);
    device->fresh = device->pooled && !device->owned && !is_granted(device);
    if (device->fresh && device->departure != DEPARTURE_STUCK)
        device->search = SEARCH_WANTED;
    return device;
}

void device_free(struct device *device)
{
    stop_watching_holder(device);
    g_clear_handle_id(&device->patience, g_source_remove);
    g_clear_handle_id(&device->deadline, g_source_remove);
    g_clear_handle_id(&device->retry, g_source_remove);
    /* A removal may still have a slot to switch off. An overwrite, though,
     * would go on in the next device. */
    if (device->work && device->departure >= DEPARTURE_UNDERWAY)
        work_abandon(device->work);
    else if (device->work)
        work_cancel(device->work);
    json_decref(device->link);
    json_decref(device->runs);
    json_decref(device->access);
    json_decref(device->reported);
    g_free(device->port);
    g_free(device->name);
    g_free(device->awaited);
    g_free(device->holder);
    g_free(device->fault);
    g_free(device);
}
