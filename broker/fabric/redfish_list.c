/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lists a Redfish service by following its links. Only what the service calls a
 * GPU is a device. A link may lead nowhere, but not if a GPU could then be
 * taken for free, or for another host's. Every walk ends. */
#include <string.h>

#include "broker/fabric/redfish.h"

enum {
    MEMBERS_MAX = 65536,
    WEIGHT_MAX = 2 * REPLY_BYTES_MAX, /* of all resources that are kept */
    CLASS_DISPLAY = 3,
};

struct walk {
    struct redfish *redfish;
    struct fabric_inventory *inventory;
    int64_t deadline;
    size_t weight;
    json_t *seen;  /* resources by link, null where there is none */
    json_t *fixed; /* those of them that say nothing of the wiring */
    GError *error; /* the first; after it nothing more is read */
};

/* What a fabric's endpoints are, by their links. */
struct roles {
    GHashTable *hosts, *devices;
    GHashTable *all;   /* that say what they are */
    GHashTable *peers; /* others that can initiate */
};

const char *redfish_link(const json_t *link)
{
    return reply_text(link, "@odata.id");
}

json_t *redfish_linked(const json_t *resource, const char *key)
{
    return json_object_get(json_object_get(resource, "Links"), key);
}

const char *redfish_action(const json_t *resource, const char *name)
{
    return reply_text(
        json_object_get(json_object_get(resource, "Actions"), name), "target");
}

/* A closing slash makes no difference. */
static char *id_of(const char *link)
{
    return g_strndup(link, strlen(link) - g_str_has_suffix(link, "/"));
}

bool redfish_same(const char *a, const char *b)
{
    g_autofree char *left = id_of(a);
    g_autofree char *right = id_of(b);

    return strcmp(left, right) == 0;
}

static bool are_links(const json_t *array)
{
    REPLY_EACH (link, array)
        if (!redfish_link(link))
            return false;
    return json_is_array(array);
}

json_t *redfish_endpoints(const json_t *zone, GError **error)
{
    const json_t *parent = redfish_linked(zone, "Endpoints")
                               ? json_object_get(zone, "Links")
                               : zone;
    json_t *links = json_object_get(parent, "Endpoints");

    if (are_links(links) && reply_number(parent, "Endpoints@odata.count") <=
                                (int)json_array_size(links))
        return json_copy(links);
    fabric_fail(error, FABRIC_ERROR_DOWN, "a zone's endpoints make no sense");
    return nullptr;
}

static void give_up(struct walk *walk, const char *link, const char *cause)
{
    g_autofree char *shown = http_quote(walk->redfish->http, link);

    if (!walk->error)
        fabric_fail(&walk->error, FABRIC_ERROR_DOWN, "%s %s", shown, cause);
}

/* The empty link is the section's url. */
static json_t *download(struct walk *walk, const char *link)
{
    g_auto(http_call) call = {.path = "", .link = *link ? link : nullptr};

    if (!fabric_check_time(walk->redfish->fabric, walk->deadline, &walk->error))
        return nullptr;
    if (!http_send(walk->redfish->http, &call, &walk->error)) {
        if (*link && call.status == 404)
            g_clear_error(&walk->error);
        return nullptr;
    }
    walk->weight += json_dumpb(call.reply, nullptr, 0, JSON_COMPACT);
    if (walk->weight > WEIGHT_MAX)
        fabric_fail(&walk->error, FABRIC_ERROR_DOWN,
                    "the service's resources are larger than %d MiB",
                    WEIGHT_MAX >> 20);
    else if (!redfish_link(call.reply))
        give_up(walk, *link ? link : "url", "is no Redfish resource");
    return walk->error ? nullptr : g_steal_pointer(&call.reply);
}

/* Lends the resource for the rest of the walk; NULL if there is none. */
static json_t *fetch_fresh(struct walk *walk, const char *link)
{
    if (!link || walk->error)
        return nullptr;
    json_t *resource = json_object_get(walk->seen, link);
    if (!resource) {
        resource = download(walk, link);
        json_object_set_new(walk->seen, link,
                            resource ? resource : json_null());
    }
    return json_is_object(resource) ? resource : nullptr;
}

/* The same for what a glance may take from the last full listing. */
static json_t *fetch(struct walk *walk, const char *link)
{
    json_t *resource = fetch_fresh(walk, link);

    if (resource)
        json_object_set(walk->fixed, link, resource);
    return resource;
}

static json_t *follow(struct walk *walk, const json_t *from, const char *key)
{
    return fetch(walk, redfish_link(json_object_get(from, key)));
}

/* The links of all pages of a collection, as a new array. It is empty if the
 * link is NULL. */
static json_t *members_at(struct walk *walk, const char *link)
{
    g_autoptr(GHashTable) pages = g_hash_table_new(g_str_hash, g_str_equal);
    json_t *members = json_array();
    int count = 0;

    for (const char *next = link; next && !walk->error;) {
        const json_t *page = fetch_fresh(walk, next);
        json_t *some = json_object_get(page, "Members");

        if (!are_links(some))
            give_up(walk, link, "is no collection, or lacks a page");
        else if (!g_hash_table_add(pages, (char *)next))
            give_up(walk, link, "has pages that go round in a circle");
        else if (json_array_size(members) + json_array_size(some) > MEMBERS_MAX)
            give_up(walk, link, "has more than 65536 members");
        else
            json_array_extend(members, some);
        count = reply_number(page, "Members@odata.count");
        next = reply_text(page, "Members@odata.nextLink");
    }
    if (count > (int)json_array_size(members))
        give_up(walk, link, "has fewer members than it counts");
    return members;
}

static json_t *members_of(struct walk *walk, const json_t *from,
                          const char *key)
{
    return members_at(walk, redfish_link(json_object_get(from, key)));
}

static char *problem_of(const json_t *resource)
{
    const json_t *status = json_object_get(resource, "Status");

    if (reply_is(status, "State", "Absent") ||
        reply_is(status, "State", "UnavailableOffline"))
        return g_strdup("the service has it as absent or offline");
    return reply_is(status, "Health", "Critical")
               ? g_strdup("the service has its health as critical")
               : nullptr;
}

/* A link, or the first of a list of them. */
static const char *first_link(const json_t *links)
{
    return redfish_link(json_is_array(links) ? json_array_get(links, 0)
                                             : links);
}

/* Fills in what the device still lacks from one of its resources. */
static void describe(struct walk *walk, struct fabric_device *device,
                     const json_t *resource)
{
    const char *chassis = first_link(redfish_linked(resource, "Chassis"));

    if (!device->pci_id)
        device->pci_id = reply_pci_id(
            fetch(walk, first_link(redfish_linked(resource, "PCIeFunctions"))),
            "VendorId", "DeviceId");
    if (!device->problem)
        device->problem = problem_of(resource);
    if (chassis && !device->enclosure) {
        g_autofree char *name = g_path_get_basename(chassis);

        device->enclosure = http_quote(walk->redfish->http, name);
    }
}

static bool is_gpu(const json_t *processor)
{
    return reply_is(processor, "ProcessorType", "GPU");
}

static bool is_display(const json_t *pci_id)
{
    const int class = reply_number(pci_id, "ClassCode");

    return class > 0 && class >> 16 == CLASS_DISPLAY;
}

static bool is_initiator(const json_t *endpoint)
{
    REPLY_EACH (entity, json_object_get(endpoint, "ConnectedEntities"))
        if (reply_is(entity, "EntityRole", "Initiator") ||
            reply_is(entity, "EntityType", "RootComplex"))
            return true;
    return false;
}

/* Its first entity that is initiator and target at once, or NULL. */
static const json_t *dual_entity(const json_t *endpoint)
{
    REPLY_EACH (entity, json_object_get(endpoint, "ConnectedEntities"))
        if (reply_is(entity, "EntityRole", "Both"))
            return entity;
    return nullptr;
}

/* Such an entity is a host unless it is known to be something else. */
static bool is_dual_host(struct walk *walk, const json_t *entity)
{
    if (!reply_is(entity, "EntityType", "Processor"))
        return entity && !reply_text(entity, "EntityType");
    const json_t *processor = follow(walk, entity, "EntityLink");

    return !reply_text(processor, "ProcessorType") ||
           reply_is(processor, "ProcessorType", "CPU");
}

static bool is_blank(const json_t *endpoint)
{
    REPLY_EACH (entity, json_object_get(endpoint, "ConnectedEntities"))
        if (reply_text(entity, "EntityRole") ||
            reply_text(entity, "EntityType"))
            return false;
    return true;
}

/* Returns NULL unless the endpoint is a GPU's. */
static struct fabric_device *add_endpoint(struct walk *walk, const char *id,
                                          const json_t *endpoint)
{
    const json_t *pci_id = json_object_get(endpoint, "PciId");
    const json_t *processor = nullptr;
    bool found = is_display(pci_id);

    REPLY_EACH (entity, json_object_get(endpoint, "ConnectedEntities")) {
        const json_t *own = json_object_get(entity, "EntityPciId");
        const json_t *linked = reply_is(entity, "EntityType", "Processor")
                                   ? follow(walk, entity, "EntityLink")
                                   : nullptr;

        if (!is_gpu(linked) && !is_display(own) &&
            !reply_is(entity, "EntityType", "DisplayController"))
            continue;
        found = true;
        processor = linked ? linked : processor;
        pci_id = reply_pci_id(own, "VendorId", "DeviceId") ? own : pci_id;
    }
    if (!found)
        return nullptr;
    struct fabric_device *device = fabric_add_device(walk->inventory, id);
    device->pci_id = reply_pci_id(pci_id, "VendorId", "DeviceId");
    describe(walk, device, processor);
    describe(walk, device, endpoint);
    return device;
}

static void read_endpoints(struct walk *walk, const json_t *fabric,
                           const struct roles *roles)
{
    g_autoptr(json_t) links = members_of(walk, fabric, "Endpoints");

    REPLY_EACH (link, links) {
        const json_t *endpoint = fetch(walk, redfish_link(link));
        g_autofree char *id = id_of(redfish_link(link));
        struct fabric_device *device =
            is_initiator(endpoint) ? nullptr : add_endpoint(walk, id, endpoint);

        if (device || !is_blank(endpoint))
            g_hash_table_add(roles->all, g_strdup(id));
        if (device) {
            g_hash_table_insert(roles->devices, device->id, device);
        } else if (is_initiator(endpoint) ||
                   is_dual_host(walk, dual_entity(endpoint))) {
            struct fabric_host *host = fabric_add_host(walk->inventory, id);

            host->problem = problem_of(endpoint);
            g_hash_table_insert(roles->hosts, host->id, host);
        } else if (dual_entity(endpoint)) {
            g_hash_table_add(roles->peers, g_strdup(id));
        }
    }
}

static void *role_of(GHashTable *table, const json_t *link)
{
    g_autofree char *id = id_of(redfish_link(link));

    return g_hash_table_lookup(table, id);
}

/* The holder is NULL if it is not one host. */
static void plug(struct fabric_device *device, const char *holder,
                 const char *container)
{
    const bool shared =
        !holder || (device->host && strcmp(device->host, holder) != 0);

    g_free(device->host);
    device->host = fabric_quote(shared ? "several hosts" : holder);
    json_decref(device->note);
    device->note = json_string(container);
}

/* A zone in which nothing else can initiate connects no GPU. */
static void read_zone(struct walk *walk, const char *link,
                      const json_t *endpoints, const struct roles *roles)
{
    struct fabric_host *owner = nullptr;
    const char *peer = nullptr;
    bool whole = true;
    int hosts = 0;

    REPLY_EACH (endpoint, endpoints) {
        struct fabric_host *host = role_of(roles->hosts, endpoint);

        whole = whole && role_of(roles->all, endpoint);
        peer = peer ? peer : role_of(roles->peers, endpoint);
        hosts += host && host != owner;
        owner = host ? host : owner;
    }
    if (hosts == 1 && !owner->note)
        owner->note = json_string(link);
    REPLY_EACH (endpoint, endpoints) {
        struct fabric_device *device = role_of(roles->devices, endpoint);

        if (device && hosts > 0)
            plug(device, hosts == 1 ? owner->id : nullptr, link);
        else if (device && peer)
            plug(device, peer, link);
        else if (device && !whole)
            give_up(walk, link,
                    "has a GPU and an endpoint that is missing or blank");
    }
}

static void read_zones(struct walk *walk, const json_t *fabric,
                       const struct roles *roles)
{
    const char *zones = redfish_link(json_object_get(fabric, "Zones"));
    g_autoptr(json_t) links = members_at(walk, zones);

    if (!zones && g_hash_table_size(roles->devices) > 0)
        give_up(walk, redfish_link(fabric), "has GPUs, but no link to Zones");
    REPLY_EACH (link, links) {
        const json_t *zone = fetch_fresh(walk, redfish_link(link));

        if (!zone && g_hash_table_size(roles->devices) > 0)
            give_up(walk, redfish_link(link), "is listed, but missing");
        if (!zone || reply_is(zone, "ZoneType", "Default") ||
            reply_is(zone, "ZoneType", "ZoneOfZones") ||
            reply_is(zone, "ZoneType", "ZoneOfResourceBlocks"))
            continue;
        g_autoptr(json_t) endpoints = redfish_endpoints(zone, &walk->error);
        read_zone(walk, redfish_link(link), endpoints, roles);
    }
}

static void read_fabric(struct walk *walk, const json_t *fabric)
{
    g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) devices = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) all =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GHashTable) peers =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    const struct roles roles = {hosts, devices, all, peers};
    struct fabric_host *host = nullptr;
    GHashTableIter iter;

    read_endpoints(walk, fabric, &roles);
    read_zones(walk, fabric, &roles);
    g_hash_table_iter_init(&iter, hosts);
    while (g_hash_table_iter_next(&iter, nullptr, (void **)&host))
        if (!host->note && !host->problem)
            host->problem = g_strdup("it needs a zone in which it is the only "
                                     "initiator");
}

static void read_fabrics(struct walk *walk, const char *collection)
{
    g_autoptr(json_t) links = members_at(walk, collection);

    REPLY_EACH (link, links) {
        const json_t *fabric = fetch(walk, redfish_link(link));

        if (!fabric)
            give_up(walk, redfish_link(link), "is listed, but missing");
        read_fabric(walk, fabric);
    }
}

static void read_composition(struct walk *walk, struct fabric_device *device,
                             const json_t *block)
{
    const json_t *status = json_object_get(block, "CompositionStatus");
    const json_t *systems = redfish_linked(block, "ComputerSystems");
    const bool unused = reply_is(status, "CompositionState", "Unused");

    if (!reply_text(status, "CompositionState") ||
        (systems && !are_links(systems))) {
        give_up(walk, device->id, "does not say who has it");
        return;
    }
    REPLY_EACH (system, systems) {
        g_autofree char *id = id_of(redfish_link(system));

        plug(device, id, redfish_link(system));
    }
    if (!device->host && (reply_is(status, "CompositionState", "Composed") ||
                          reply_is(status, "CompositionState", "Composing")))
        device->host = g_strdup("a system that the block does not name");
    if (!device->host && !device->problem &&
        (!unused || json_is_true(json_object_get(status, "Reserved"))))
        device->problem = g_strdup("its block is reserved, failed or not "
                                   "available");
}

/* A block that is more than GPUs cannot be plugged in as one. */
static void read_block(struct walk *walk, const char *link)
{
    const json_t *block = fetch_fresh(walk, link);
    const json_t *links = json_object_get(block, "Processors");
    const json_t *processor = nullptr;

    REPLY_EACH (type, json_object_get(block, "ResourceBlockType"))
        if (fabric_same_id(json_string_value(type), "Compute") ||
            fabric_same_id(json_string_value(type), "ComputerSystem"))
            return;
    REPLY_EACH (each, links) {
        processor = fetch(walk, redfish_link(each));
        if (!is_gpu(processor))
            return;
    }
    if (!processor)
        return;
    g_autofree char *id = id_of(link);
    struct fabric_device *device = fabric_add_device(walk->inventory, id);
    if (json_array_size(links) > 1)
        device->problem = g_strdup("its block has several GPUs");
    describe(walk, device, processor);
    describe(walk, device, block);
    read_composition(walk, device, block);
}

static void read_blocks(struct walk *walk, const json_t *root)
{
    g_autoptr(json_t) systems = members_of(walk, root, "Systems");
    g_autoptr(json_t) blocks = members_of(
        walk, follow(walk, root, "CompositionService"), "ResourceBlocks");

    REPLY_EACH (link, systems) {
        const json_t *system = fetch(walk, redfish_link(link));
        g_autofree char *id = id_of(redfish_link(link));

        if (!system)
            continue;
        struct fabric_host *host = fabric_add_host(walk->inventory, id);
        host->note = json_string(redfish_link(link));
        host->problem =
            redfish_action(system, "#ComputerSystem.AddResourceBlock")
                ? problem_of(system)
                : g_strdup("it offers no AddResourceBlock");
    }
    REPLY_EACH (link, blocks)
        read_block(walk, redfish_link(link));
}

/* The url is that of the service's root, of its fabrics, or of one fabric. */
static void read_service(struct walk *walk)
{
    const json_t *top = fetch(walk, "");
    const char *fabrics = json_object_get(top, "Members")
                              ? ""
                              : redfish_link(json_object_get(top, "Fabrics"));
    const enum redfish_dialect dialect = walk->redfish->dialect;

    if (dialect != REDFISH_BLOCKS && json_object_get(top, "Zones"))
        read_fabric(walk, top);
    else if (dialect != REDFISH_BLOCKS && fabrics)
        read_fabrics(walk, fabrics);
    else if ((dialect == REDFISH_BLOCKS || dialect == REDFISH_AUTO) &&
             follow(walk, top, "CompositionService"))
        read_blocks(walk, top);
    else
        give_up(walk, "url",
                "leads to no Fabrics or CompositionService that "
                "fits the dialect");
}

bool redfish_list(void *state, struct fabric_inventory *inventory,
                  GError **error)
{
    struct redfish *redfish = state;
    g_autoptr(json_t) seen = json_object();
    g_autoptr(json_t) fixed = json_object();
    struct walk walk = {.redfish = redfish,
                        .inventory = inventory,
                        .deadline = fabric_deadline(redfish->fabric),
                        .seen = seen,
                        .fixed = fixed};

    g_mutex_lock(&redfish->lock);
    if (inventory->glance)
        json_object_update(seen, redfish->known);
    g_mutex_unlock(&redfish->lock);
    inventory->portless = true;
    read_service(&walk);
    if (walk.error) {
        g_propagate_error(error, walk.error);
        return false;
    }
    g_mutex_lock(&redfish->lock);
    if (!inventory->glance || !redfish->known) {
        json_decref(redfish->known);
        redfish->known = g_steal_pointer(&fixed);
    }
    g_mutex_unlock(&redfish->lock);
    return true;
}
