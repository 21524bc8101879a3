/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeps the devices' records in step with the fabric's listings. A listing says
 * nothing about a device for which a call was out while it was being made. */
#include "broker/history.h"
#include "broker/site.h"

enum {
    PERIOD_MIN = 750,
    PERIOD_MAX = 60 * SECOND,
    PERIOD_FACTOR = 20, /* so listing takes a twentieth of the fabric's time */
    URGENT_GAP = 50,
};

void domain_read_back(struct core *core, struct domain *domain)
{
    domain->urgent = true;
    domain->looking = false;
    task_wake(core, &domain->task);
}

static void distrust(struct core *core, struct device *device)
{
    const int64_t until =
        core->began + (int64_t)device->stock->domain->conf->timeout * SECOND;

    if (!core->forgetful || core->now >= until)
        return;
    device->doubts++;
    device->doubt_until = MAX(device->doubt_until, until);
    persist_device(core, device);
    device_touch(core, device);
}

void inventory_distrust(struct core *core)
{
    if (core->forgetful)
        return;
    g_warning("the store is older than the cluster's memory: nothing moves "
              "until the fabric's timeout has passed since the start");
    core->forgetful = true;
    FOR_EACH (struct device, device, core->devices)
        distrust(core, device);
}

static int64_t pause_after_listing(const struct domain *domain)
{
    const int64_t took = MIN(domain->took[0], domain->took[1]);

    if (!domain->up)
        return PERIOD_MIN;
    return domain->urgent ? MAX(took, URGENT_GAP)
                          : CLAMP(took * PERIOD_FACTOR, PERIOD_MIN, PERIOD_MAX);
}

void domain_step(struct core *core, struct domain *domain)
{
    const struct core_call call = {.verb = CORE_LIST, .fabric = domain->index};

    introduce_all(core, domain);
    /* New fabrics are read in turn, so that names follow their order. */
    if (domain->listing ||
        (!domain->known && domain->index > 0 && !domain[-1].tried))
        return;
    if (domain->tried &&
        !task_due(core, &domain->task,
                  domain->list_ended + pause_after_listing(domain)))
        return;
    domain->listing = true;
    domain->urgent = false;
    domain->list_began = core->now;
    domain->list_serial = ++core->serial;
    core->effects->call(core->data, &call);
}

int domain_type_of(const struct core *core, const struct domain *domain,
                   const char *id, int fallback)
{
    const struct conf_device *named = g_hash_table_lookup(domain->named, id);

    if (g_hash_table_contains(domain->ignored, id))
        return -1;
    return named && named->type ? conf_find_type(core->conf, named->type)
                                : fallback;
}

static void set_problem(struct core *core, struct device *device,
                        const char *problem)
{
    if (!text_set(&device->problem, problem))
        return;
    g_message("%s: %s", device->name, problem ? problem : "back in the pool");
    history_device(core, problem ? ACTION_FAILED : ACTION_BACK, device,
                   problem);
    persist_device(core, device);
    device_touch(core, device);
}

/* Somebody else has moved it, or a call has landed past its bound. */
static void follow(struct core *core, struct device *device, struct host *host)
{
    if (device->lease)
        lease_lose(core, device->lease, "was moved outside hotgres");
    if (device->lease)
        lease_unbind(core, device->lease, nullptr);
    if (device->vanished)
        text_set(&device->failure, nullptr);
    device->vanished = false;
    device->dirty = true;
    device_drop_aim(core, device, "it was moved outside hotgres");
    device_set_wiring(core, device, host ? WIRING_PLUGGED : WIRING_UNPLUGGED,
                      host);
    device->ours = device->watched = false;
    g_message("%s: found %s%s", device->name, host ? "on " : "unplugged",
              host ? host->node->name : "");
}

static void settle_doubts(struct core *core, struct device *device,
                          const struct host *host)
{
    const bool landed = device->wiring == WIRING_ATTACHING
                            ? host == device->host
                            : device->wiring == WIRING_LEAVING && !host;

    /* With two calls out, nothing tells which of them has landed. */
    if ((landed && device->doubts == 1) ||
        device->stock->domain->list_began >= device->doubt_until) {
        device->doubts = 0;
        persist_device(core, device);
    }
    if (device->unread)
        device->rest_until = core->now + SECOND / 4 * !landed;
    device->unread = false;
    device_touch(core, device);
}

static void read_wiring(struct core *core, struct device *device,
                        const struct fabric_device *listed, struct host *host)
{
    if (device_in_doubt(device))
        settle_doubts(core, device, host);
    if (device->wiring == WIRING_ATTACHING && host == device->host) {
        device_set_wiring(core, device, WIRING_PLUGGED, host);
    } else if (device->wiring == WIRING_ATTACHING && !listed->host) {
        if (device->doubts > 0)
            return;
        device_blame(core, device, "the fabric did not attach it", false);
        device_set_wiring(core, device, WIRING_UNPLUGGED, nullptr);
    } else if (device->wiring == WIRING_LEAVING && !listed->host) {
        device_set_wiring(core, device, WIRING_UNPLUGGED, nullptr);
    } else if (host != device->host) {
        follow(core, device, host);
    }
    if (host && listed->port && text_set(&device->port, listed->port)) {
        persist_device(core, device);
        device_touch(core, device);
    }
}

static void read_device(struct core *core, struct device *device,
                        const struct fabric_device *listed, struct host *host,
                        int type)
{
    struct domain *domain = device->stock->domain;
    g_autofree char *elsewhere = nullptr;

    if (text_set(&device->parent_id, listed->parent))
        persist_device(core, device);
    if (listed->enclosure && text_set(&device->enclosure, listed->enclosure)) {
        persist_device(core, device);
        site_locate(core, device);
        wish_redescribe(core);
    }
    if (device->calling || device->call_serial > domain->list_serial)
        return;
    read_wiring(core, device, listed, host);
    device->unplaced = device->unplaced && device->doubts > 0;
    if (type >= 0 && type != device->stock->type && !device->lease)
        device_set_stock(core, device, &domain->stocks[type]);
    if (listed->host && !host) {
        elsewhere = g_strdup_printf("wired to %s, which no [hosts] section has",
                                    listed->host);
        device->dirty = true;
    }
    set_problem(core, device,
                elsewhere                     ? elsewhere
                : type != device->stock->type ? "its PCI id has changed"
                                              : listed->problem);
}

static bool is_sound(const char *id)
{
    return id && strlen(id) <= TEXT_MAX && g_utf8_validate(id, -1, nullptr);
}

static void read_entry(struct core *core, struct domain *domain,
                       const struct fabric_device *listed)
{
    struct host *host = listed->host
                            ? g_hash_table_lookup(domain->hosts, listed->host)
                            : nullptr;
    struct device *device = g_hash_table_lookup(domain->devices, listed->id);
    const int by_id = listed->pci_id
                          ? conf_find_pci_id(core->conf, listed->pci_id)
                      : device ? device->stock->type
                               : -1;
    const int type = domain_type_of(core, domain, listed->id, by_id);

    if (!device && type >= 0 && (host || !listed->host) &&
        is_sound(listed->id)) {
        device = device_new(core, &domain->stocks[type], listed->id, nullptr);
        device->unplaced = !domain->known;
        distrust(core, device);
        persist_device(core, device);
    }
    if (device) {
        device->listed = domain->list_serial;
        read_device(core, device, listed, host, type);
    } else if (host) {
        host->counted++;
    }
}

/* A whole device that is not in the pool still passes its fault on. */
static void read_devices(struct core *core, struct domain *domain,
                         const GPtrArray *devices)
{
    g_autoptr(GHashTable) problems = text_table_new(nullptr);
    struct device *device = nullptr;
    GHashTableIter iter;

    FOR_EACH (struct fabric_device, listed, devices)
        if (listed->problem)
            g_hash_table_insert(problems, listed->id, listed->problem);
    FOR_EACH (struct fabric_device, listed, devices) {
        struct fabric_device entry = *listed;

        if (entry.parent && !entry.problem)
            entry.problem = g_hash_table_lookup(problems, entry.parent);
        read_entry(core, domain, &entry);
    }
    g_hash_table_iter_init(&iter, domain->devices);
    while (g_hash_table_iter_next(&iter, nullptr, (void **)&device)) {
        device_set_parent(core, device);
        if (device->listed != domain->list_serial) {
            device->dirty = true;
            set_problem(core, device, "missing from the fabric");
        }
    }
}

static void read_host(struct core *core, struct host *host,
                      const struct fabric_host *listed)
{
    const int configured = host->domain->conf->host_limit;
    const int reported = listed->limit > 0 ? listed->limit : SLOT_MAX;
    const int capacity = configured ? MIN(configured, reported) : reported;

    host->listed = host->domain->list_serial;
    if (text_set(&host->problem, listed->problem) || capacity != host->capacity)
        task_wake(core, &host->node->task);
    if (capacity != host->capacity) {
        host->capacity = capacity;
        persist_host(core, host);
    }
}

static void read_hosts(struct core *core, struct domain *domain,
                       const GPtrArray *hosts)
{
    struct host *host = nullptr;
    GHashTableIter iter;

    FOR_EACH (struct fabric_host, listed, hosts)
        if ((host = g_hash_table_lookup(domain->hosts, listed->id)))
            read_host(core, host, listed);
    g_hash_table_iter_init(&iter, domain->hosts);
    while (g_hash_table_iter_next(&iter, nullptr, (void **)&host)) {
        const bool lost =
            host->listed != domain->list_serial &&
            text_set(&host->problem, "the fabric does not see it");

        if (lost || host->counted != host->foreign)
            task_wake(core, &host->node->task);
        host->foreign = host->counted;
        host->counted = 0;
    }
}

static void set_up(struct core *core, struct domain *domain,
                   const GError *error)
{
    struct host *host = nullptr;
    GHashTableIter iter;

    if (text_set(&domain->problem, error ? error->message : nullptr) &&
        (domain->up || !error || !domain->tried))
        g_message("fabric %s is %s%s", domain->conf->section.name,
                  error ? "down: " : "up", error ? domain->problem : "");
    if (domain->up == !error)
        return;
    domain->up = !error;
    mirror_note_domain(core, domain);
    for (size_t i = 0; i < core->conf->type_count; i++)
        task_wake(core, &domain->stocks[i].task);
    g_hash_table_iter_init(&iter, domain->hosts);
    while (g_hash_table_iter_next(&iter, nullptr, (void **)&host))
        task_wake(core, &host->node->task);
}

static void lose_ports(struct core *core, struct domain *domain)
{
    struct device *device = nullptr;
    GHashTableIter iter;

    domain->serial = domain->portless = true;
    g_hash_table_iter_init(&iter, domain->devices);
    while (g_hash_table_iter_next(&iter, nullptr, (void **)&device))
        task_wake(core, &device->task);
}

void core_listed(struct core *core, int fabric,
                 const struct fabric_inventory *inventory, const GError *error)
{
    struct domain *domain = &core->domains[fabric];

    set_up(core, domain, error);
    reconcile_listed(core, domain, error ? nullptr : inventory);
    if (!error && !domain->looking) {
        if (inventory->portless && !domain->portless)
            lose_ports(core, domain);
        domain->width = inventory->width;
        read_devices(core, domain, inventory->devices);
        read_hosts(core, domain, inventory->hosts);
        if (!domain->known)
            persist_domain(core, domain);
        domain->known = true;
    }
    domain->listing = domain->looking = false;
    domain->took[1] = domain->took[0];
    domain->took[0] = core->now - domain->list_began;
    domain->tried = true;
    domain->list_ended = core->now;
    task_wake(core, &domain->task);
    if ((size_t)fabric + 1 < core->conf->fabric_count)
        task_wake(core, &domain[1].task);
}
