/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A device goes over the fabric to the hypervisor, then into the guest, and
 * leaves in reverse. The fabric takes it only once the hypervisor's kernel no
 * longer has it, which a udev rule there brings about when vfio-pci lets go.
 *
 * One that is on a hypervisor and in no guest, after a crash or a guest's
 * shutdown, is "parked". It counts as unplugged, and is cleared away when it or
 * its port is wanted. */
#include "broker/fabric/chain.h"

#include <string.h>

#include "broker/fabric/turns.h"
#include "broker/fabric/virt.h"

enum {
    UDEV_GRACE_S = 2
};

/* A hypervisor's place on the fabric. */
struct station {
    char *board, *uri;
    struct hypervisor *hypervisor;
    GPtrArray *links;
};

struct link {
    const char *host; /* its id, which belongs to the configuration */
    char *guest;
    struct station *station;
};

struct chain {
    const struct fabric *fabric;
    GPtrArray *stations;
    GMutex lock;
    GHashTable *last_hosts; /* by device, for when libvirtd is away */
};

/* What a hypervisor has. Both arrays are NULL if it could not be read. */
typedef struct {
    GPtrArray *nodes, *guests;
} view;

static void clear_view(view *v)
{
    g_clear_pointer(&v->nodes, g_ptr_array_unref);
    g_clear_pointer(&v->guests, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(view, clear_view)

static void free_link(void *data)
{
    struct link *link = data;

    g_free(link->guest);
    g_free(link);
}

static void free_station(void *data)
{
    struct station *station = data;

    hypervisor_free(station->hypervisor);
    g_ptr_array_unref(station->links);
    g_free(station->board);
    g_free(station->uri);
    g_free(station);
}

static struct station *find_station(const struct chain *chain,
                                    const char *board)
{
    for (unsigned i = 0; i < chain->stations->len; i++) {
        struct station *station = chain->stations->pdata[i];

        if (fabric_same_id(station->board, board))
            return station;
    }
    return nullptr;
}

static const struct link *find_link(const struct chain *chain, const char *host)
{
    for (unsigned i = 0; i < chain->stations->len; i++) {
        const struct station *station = chain->stations->pdata[i];

        for (unsigned k = 0; k < station->links->len; k++) {
            const struct link *link = station->links->pdata[k];

            if (fabric_same_id(link->host, host))
                return link;
        }
    }
    return nullptr;
}

static const struct link *find_guest(const struct station *station,
                                     const char *guest)
{
    for (unsigned i = 0; i < station->links->len; i++) {
        const struct link *link = station->links->pdata[i];

        if (fabric_same_id(link->guest, guest))
            return link;
    }
    return nullptr;
}

static bool add_link(struct chain *chain, const struct conf_port *port,
                     GError **error)
{
    g_auto(GStrv) words = g_regex_split_simple(" +", port->id, G_REGEX_RAW, 0);

    if (g_strv_length(words) != 3 ||
        !g_uri_is_valid(words[1], G_URI_FLAGS_NONE, nullptr))
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "write %s = ID, or %s = ID LIBVIRT_URI GUEST",
                           port->node_name, port->node_name);
    struct station *station = find_station(chain, words[0]);
    if (!station) {
        station = g_new(struct station, 1);
        *station = (struct station){g_strdup(words[0]), g_strdup(words[1]),
                                    hypervisor_new(chain->fabric, words[1]),
                                    g_ptr_array_new_with_free_func(free_link)};
        g_ptr_array_add(chain->stations, station);
    }
    if (strcmp(station->uri, words[1]) != 0 || find_guest(station, words[2]))
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "%s gives %s a second URI, or repeats a guest",
                           port->node_name, words[0]);
    struct link *link = g_new(struct link, 1);
    *link = (struct link){port->id, g_strdup(words[2]), station};
    g_ptr_array_add(station->links, link);
    return true;
}

static bool add_links(struct chain *chain, GError **error)
{
    const struct conf *conf = chain->fabric->conf;
    g_autoptr(GPtrArray) plain = g_ptr_array_new();

    for (struct conf_port *port = conf->ports;
         port < conf->ports + conf->port_count; port++) {
        if (&conf->fabrics[port->fabric] != chain->fabric->section)
            continue;
        if (!strchr(port->id, ' '))
            g_ptr_array_add(plain, port);
        else if (!add_link(chain, port, error))
            return false;
    }
    for (unsigned i = 0; i < plain->len; i++) {
        const struct conf_port *port = plain->pdata[i];

        if (find_station(chain, port->id))
            return fabric_fail(error, FABRIC_ERROR_CONFIG,
                               "%s cannot be both a node and a hypervisor",
                               port->node_name);
    }
    return true;
}

bool chain_open(struct fabric *fabric, GError **error)
{
    struct chain *chain = g_new0(struct chain, 1);

    chain->fabric = fabric;
    chain->stations = g_ptr_array_new_with_free_func(free_station);
    chain->last_hosts =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_mutex_init(&chain->lock);
    const bool ok = add_links(chain, error);
    if (ok && chain->stations->len > 0)
        fabric->chain = chain;
    else
        chain_free(chain);
    return ok;
}

void chain_free(struct chain *chain)
{
    if (!chain)
        return;
    g_ptr_array_unref(chain->stations);
    g_hash_table_unref(chain->last_hosts);
    g_mutex_clear(&chain->lock);
    g_free(chain);
}

static bool look(const struct station *station, view *v, GError **error)
{
    clear_view(v);
    v->nodes = virt_nodes(station->hypervisor, error);
    v->guests = v->nodes ? virt_guests(station->hypervisor, error) : nullptr;
    if (!v->guests)
        clear_view(v);
    return v->guests != nullptr;
}

static bool is_pooled(const struct chain *chain, const char *id,
                      uint32_t pci_id)
{
    const struct conf_list *ignore = &chain->fabric->section->ignore;

    for (size_t i = 0; i < ignore->count; i++)
        if (fabric_same_id(ignore->items[i], id))
            return false;
    return conf_find_pci_id(chain->fabric->conf, pci_id) >= 0;
}

/* Sets *found to the hypervisor's device of a configured type behind the bridge
 * with that number, or to NULL. */
static bool find_node(const struct chain *chain, const view *v,
                      const char *port, const struct virt_node **found,
                      GError **error)
{
    g_autofree char *suffix =
        g_strdelimit(g_strconcat("_", port, nullptr), ".", '_');

    *found = nullptr;
    for (unsigned i = 0; port && i < v->nodes->len; i++) {
        const struct virt_node *node = v->nodes->pdata[i];

        if (node->parent || !node->above ||
            !g_str_has_suffix(node->above, suffix) ||
            !is_pooled(chain, node->id, node->pci_id))
            continue;
        if (*found)
            return fabric_fail(error, FABRIC_ERROR_REFUSED,
                               "both %s and %s of the hypervisor are behind a "
                               "bridge with the number %s",
                               (*found)->id, node->id, port);
        *found = node;
    }
    return true;
}

/* A NULL host is none. */
static void remember(struct chain *chain, const char *device, const char *host)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&chain->lock);

    g_hash_table_insert(chain->last_hosts, g_ascii_strdown(device, -1),
                        g_strdup(host));
}

static void recall(struct chain *chain, struct fabric_device *device)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&chain->lock);
    g_autofree char *key = g_ascii_strdown(device->id, -1);
    const char *host = g_hash_table_lookup(chain->last_hosts, key);

    if (!host)
        return;
    g_free(device->host);
    device->host = g_strdup(host);
}

/* Follows a device from the hypervisor's board into a guest. */
static void follow(struct chain *chain, const struct station *station,
                   const view *v, struct fabric_device *device)
{
    g_autofree char *port = g_steal_pointer(&device->port);
    g_autoptr(GError) error = nullptr;
    const struct virt_node *node = nullptr;
    const struct virt_plug *plug = nullptr;

    if (!v->guests) {
        recall(chain, device);
        return;
    }
    if (!find_node(chain, v, port, &node, &error)) {
        g_free(device->problem);
        device->problem = g_strdup(error->message);
        return;
    }
    const struct virt_guest *guest =
        node ? virt_find_holder(v->guests, node->id, &plug) : nullptr;
    const struct link *link =
        guest ? find_guest(station, guest->name) : nullptr;
    g_clear_pointer(&device->host, g_free);
    if (guest) {
        device->host = link ? g_strdup(link->host) : fabric_quote(guest->name);
        device->port = g_strdup(plug->port);
    }
    remember(chain, device->id, device->host);
}

/* Guests get equal shares of the board's ports, so none can starve another. */
static void add_guests(const struct station *station, const view *v,
                       const GError *failure,
                       struct fabric_inventory *inventory)
{
    const struct fabric_host *board = nullptr;

    for (unsigned i = 0; i < inventory->hosts->len; i++) {
        const struct fabric_host *host = inventory->hosts->pdata[i];

        if (fabric_same_id(host->id, station->board))
            board = host;
    }
    for (unsigned i = 0; board && i < station->links->len; i++) {
        const struct link *link = station->links->pdata[i];
        const struct virt_guest *guest =
            failure ? nullptr : virt_find_guest(v->guests, link->guest);
        struct fabric_host *host = fabric_add_host(inventory, link->host);

        host->limit = (board->limit + (int)i) / (int)station->links->len;
        if (guest && guest->ports &&
            (!host->limit || guest->ports < host->limit))
            host->limit = guest->ports;
        if (board->problem || failure)
            host->problem =
                g_strdup(failure ? failure->message : board->problem);
        else if (inventory->portless)
            host->problem = g_strdup("the fabric names no ports, by which a "
                                     "hypervisor could find a device");
        else
            host->problem = virt_guest_problem(guest);
    }
}

void chain_extend(struct chain *chain, struct fabric_inventory *inventory)
{
    for (unsigned i = 0; i < chain->stations->len; i++) {
        const struct station *station = chain->stations->pdata[i];
        g_autoptr(GError) failure = nullptr;
        g_auto(view) v = {};

        look(station, &v, &failure);
        add_guests(station, &v, failure, inventory);
        for (unsigned k = 0; k < inventory->devices->len; k++) {
            struct fabric_device *device = inventory->devices->pdata[k];

            if (fabric_same_id(device->host, station->board))
                follow(chain, station, &v, device);
        }
    }
}

static bool check_in_no_guest(const view *v, const struct virt_node *node,
                              GError **error)
{
    const struct virt_plug *plug = nullptr;
    const struct virt_guest *guest =
        virt_find_holder(v->guests, node->id, &plug);
    g_autofree char *name = guest ? fabric_quote(guest->name) : nullptr;

    return !guest ||
           fabric_fail(error, FABRIC_ERROR_FOREIGN, "it is in guest %s", name);
}

/* Takes a parked device off its hypervisor. One that no guest ever had has not
 * set the udev rule off, and is made to. */
static bool unpark(struct chain *chain, const struct station *station,
                   const struct fabric_device *device, GError **error)
{
    const struct fabric *fabric = chain->fabric;
    const int64_t deadline = fabric_deadline(fabric);
    int64_t nudge = g_get_monotonic_time() + UDEV_GRACE_S * G_TIME_SPAN_SECOND;
    const struct virt_node *node = nullptr;
    g_auto(view) v = {};
    unsigned seen = 0;

    do {
        seen = hypervisor_events();
        if (!look(station, &v, error) ||
            !find_node(chain, &v, device->port, &node, error))
            return false;
        if (!node)
            return fabric_detach_own(fabric, device->id, station->board, error);
        if (!check_in_no_guest(&v, node, error))
            return false;
        if (g_get_monotonic_time() >= nudge) {
            nudge = INT64_MAX;
            hypervisor_cycle(station->hypervisor, node->name, nullptr);
        }
    } while (hypervisor_await(station->hypervisor, seen, deadline));
    return fabric_fail(error, FABRIC_ERROR_REFUSED,
                       "the hypervisor does not remove %s: install "
                       "70-hotgres-hypervisor.rules there",
                       node->id);
}

/* Where a device is now. Only the holder of its turn may rely on this. */
typedef struct {
    struct fabric_inventory *inventory;
    const struct fabric_device *device;
    const struct station *station; /* NULL unless it is on a hypervisor */
    view view;
    const struct virt_node *node; /* NULL unless that has it */
} place;

static void clear_place(place *p)
{
    fabric_inventory_free(p->inventory);
    clear_view(&p->view);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(place, clear_place)

static bool locate(const struct chain *chain, const char *id, place *p,
                   GError **error)
{
    p->inventory = fabric_list_own(chain->fabric, error);
    if (!p->inventory)
        return false;
    for (unsigned i = 0; i < p->inventory->devices->len; i++) {
        p->device = p->inventory->devices->pdata[i];
        if (!fabric_same_id(p->device->id, id))
            continue;
        p->station = find_station(chain, p->device->host);
        return !p->station ||
               (look(p->station, &p->view, error) &&
                find_node(chain, &p->view, p->device->port, &p->node, error));
    }
    return fabric_fail(error, FABRIC_ERROR_REFUSED,
                       "the fabric has no device %s", id);
}

/* Unparks the device, unless another call is at work on it. */
static void tidy(struct chain *chain, const char *id)
{
    g_autoptr(turn) held = turn_take(chain, id, 0);
    g_auto(place) p = {};

    if (held && locate(chain, id, &p, nullptr) && p.station)
        unpark(chain, p.station, p.device, nullptr);
}

/* A board that declines a device may be full of parked ones. */
static bool attach_board(struct chain *chain, const struct station *station,
                         const place *p, char **port, GError **error)
{
    const struct fabric *fabric = chain->fabric;
    const GPtrArray *devices = p->inventory->devices;
    g_autoptr(GError) failure = nullptr;

    if (fabric_attach_own(fabric, p->device->id, station->board, port,
                          &failure))
        return true;
    if (failure->code != FABRIC_ERROR_REFUSED) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    for (unsigned i = 0; i < devices->len; i++) {
        const struct fabric_device *other = devices->pdata[i];

        if (fabric_same_id(other->host, station->board) &&
            is_pooled(chain, other->id, other->pci_id))
            tidy(chain, other->id);
    }
    return fabric_attach_own(fabric, p->device->id, station->board, port,
                             error);
}

/* Brings the device to the hypervisor, and sets p->node. */
static bool fetch(struct chain *chain, const struct station *station, place *p,
                  GError **error)
{
    g_autofree char *port = nullptr;
    unsigned seen = 0;

    if (!attach_board(chain, station, p, &port, error))
        return false;
    const int64_t deadline = fabric_deadline(chain->fabric);
    do {
        seen = hypervisor_events();
        if (!look(station, &p->view, error) ||
            !find_node(chain, &p->view, port, &p->node, error))
            return false;
    } while (port && !p->node &&
             hypervisor_await(station->hypervisor, seen, deadline));
    if (!p->node)
        fabric_fail(error, FABRIC_ERROR_REFUSED,
                    "the hypervisor has not seen it arrive on port %s",
                    port ? port : "(the fabric names none)");
    return p->node != nullptr;
}

/* What fails halfway leaves the device parked, which is no change. */
bool chain_attach(struct chain *chain, const char *device, const char *host,
                  char **port, GError **error)
{
    const struct fabric *fabric = chain->fabric;
    const struct link *link = find_link(chain, host);
    g_autoptr(turn) held = turn_take(chain, device, fabric_deadline(fabric));
    g_auto(place) p = {};

    if (!held)
        return fabric_fail(error, FABRIC_ERROR_REFUSED, "%s is busy", device);
    if (!locate(chain, device, &p, error))
        return false;
    const bool there = link && p.station == link->station && p.node;
    if (!there && p.station && !unpark(chain, p.station, p.device, error))
        return false;
    if (!link)
        return fabric_attach_own(fabric, device, host, port, error);
    if ((!there && !fetch(chain, link->station, &p, error)) ||
        !virt_attach(fabric, link->station->hypervisor, p.node->id, link->guest,
                     port, error))
        return false;
    remember(chain, device, link->host);
    return true;
}

bool chain_detach(struct chain *chain, const char *device, const char *host,
                  GError **error)
{
    const struct fabric *fabric = chain->fabric;
    const struct link *link = find_link(chain, host);

    if (!link)
        return fabric_detach_own(fabric, device, host, error);
    g_autoptr(turn) held = turn_take(chain, device, fabric_deadline(fabric));
    g_auto(place) p = {};
    if (!held)
        return fabric_fail(error, FABRIC_ERROR_REFUSED, "%s is busy", device);
    if (!locate(chain, device, &p, error))
        return false;
    if (!p.station)
        return fabric_detach_own(fabric, device, link->station->board, error);
    if (p.station == link->station && p.node &&
        !virt_detach(fabric, p.station->hypervisor, p.node->id, link->guest,
                     error))
        return false;
    if (p.station == link->station)
        remember(chain, device, nullptr);
    return unpark(chain, p.station, p.device, error);
}
