/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads the ExpEther Manager's records, without I/O. A record needs only id,
 * status and group_id, and a listing with one that lacks them is refused whole:
 * a device left out would look like a device that is gone. */
#include "broker/fabric/expether.h"

#include <string.h>

enum {
    LIMIT_40G = 16,
    LIMIT_10G = 8,
    PCI_CLASS_BRIDGE = 0x06,
    PCI_DEVICES_PER_BUS = 32,
};

static bool field_is(const json_t *record, const char *key, const char *value)
{
    return fabric_same_id(reply_text(record, key), value);
}

bool expether_card_read(struct expether_card *card, const json_t *record,
                        GError **error)
{
    *card = (struct expether_card){
        .record = record,
        .id = reply_text(record, "id"),
        .is_host = field_is(record, "status", "eesv"),
        .group = reply_number(record, "group_id"),
    };
    if (!card->id)
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "the manager sent a record without an id");
    const bool known = card->is_host || field_is(record, "status", "eeio");
    if (known && card->group >= 0)
        return true;
    g_autofree char *id = fabric_quote(card->id);
    return fabric_fail(error, FABRIC_ERROR_DOWN,
                       "the manager's record of %s has no valid %s", id,
                       known ? "group_id" : "status");
}

/* As in NEC's client, one "up" in either array means alive. */
static bool is_silent(const json_t *record)
{
    static const char *const keys[] = {"notification_status0",
                                       "notification_status1"};
    bool down = false;

    for (size_t k = 0; k < G_N_ELEMENTS(keys); k++) {
        const json_t *paths = json_object_get(record, keys[k]);

        for (size_t i = 0; i < json_array_size(paths); i++) {
            const char *status = json_string_value(json_array_get(paths, i));

            if (fabric_same_id(status, "up"))
                return false;
            down = down || fabric_same_id(status, "down");
        }
    }
    return down;
}

char *expether_card_problem(const struct expether_card *card)
{
    static const char *const switches[] = {"admin_status", "monitoring_status"};

    if (is_silent(card->record))
        return g_strdup("the manager does not hear from its ExpEther card: "
                        "check power and cables");
    for (size_t i = 0; i < G_N_ELEMENTS(switches); i++)
        if (reply_text(card->record, switches[i]) &&
            !field_is(card->record, switches[i], "enabled"))
            return g_strdup_printf("its ExpEther card's %s is not enabled",
                                   switches[i]);
    if (!card->is_host || card->group < EXPETHER_GROUP_FREE)
        return nullptr;
    g_autofree char *id = fabric_quote(card->id);
    return g_strdup_printf("its ExpEther board has no group: give it one in "
                           "the manager (PUT /devices/%s/group_id), then "
                           "reboot the host",
                           id);
}

int expether_card_limit(const struct expether_card *host)
{
    const int limit = reply_number(host->record, "max_eeio_count");

    if (limit > 0)
        return limit;
    return field_is(host->record, "type", "40g") ? LIMIT_40G : LIMIT_10G;
}

bool expether_card_link_is(const struct expether_card *device,
                           const char *status)
{
    return field_is(device->record, "eesv_connection_status", status);
}

/* A card's id is its MAC address, written as 0x020000000a01. */
static bool has_mac(const char *id, const char *mac)
{
    if (!mac || g_ascii_strncasecmp(id, "0x", 2) != 0)
        return false;
    const char *digit = id + 2;
    for (; *mac; mac++)
        if (*mac != ':' && g_ascii_tolower(*mac) != g_ascii_tolower(*digit++))
            return false;
    return !*digit;
}

static bool is_named(const char *id, const char *own_mac, const char *mac)
{
    return has_mac(id, mac) || fabric_same_id(own_mac, mac);
}

bool expether_card_linked(const struct expether_card *device,
                          const struct expether_card *host)
{
    return expether_card_link_is(device, "up") &&
           is_named(host->id, reply_text(host->record, "mac_address"),
                    reply_text(device->record, "eesv_mac_address"));
}

/* A new list of pairs: the name of a port that is up, and the address on it. */
static char **read_ports(const struct expether_card *host)
{
    const json_t *ports = json_object_get(host->record, "downstream_ports");
    char **pairs = g_new0(char *, 2 * json_array_size(ports) + 1);
    char **next = pairs;

    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        const int number = reply_number(port, "downstream_port_id");
        const char *mac = reply_text(port, "eeio_mac_address");

        /* A port that is down may still carry a departed device's address. */
        if (field_is(port, "eeio_connection_status", "up") && mac &&
            number >= 0 && number < PCI_DEVICES_PER_BUS) {
            *next++ = g_strdup_printf("%02x.0", number);
            *next++ = g_strdup(mac);
        }
    }
    return pairs;
}

static char *find_port(char *const *pairs, const char *id, const char *mac)
{
    while (*pairs && !is_named(id, mac, pairs[1]))
        pairs += 2;
    return g_strdup(*pairs);
}

char *expether_card_port(const struct expether_card *device,
                         const struct expether_card *host)
{
    g_auto(GStrv) pairs = read_ports(host);

    return find_port(pairs, device->id,
                     reply_text(device->record, "mac_address"));
}

/* Older cards report no usable identity, and a switch hides what is behind. */
static uint32_t pci_id_of(const json_t *record)
{
    const int vendor = reply_number(record, "pcie_vendor_id");
    const int device = reply_number(record, "pcie_device_id");

    if (field_is(record, "type", "10g") || field_is(record, "type", "1g") ||
        reply_number(record, "pcie_class_code") >> 16 == PCI_CLASS_BRIDGE ||
        vendor <= 0 || vendor >= 0xffff || device < 0 || device > 0xffff)
        return 0;
    return (uint32_t)vendor << 16 | (uint32_t)device;
}

/* A device that has left its group is plugged in until its link is down. */
static char *lingering_host(const struct expether_card *card)
{
    const char *mac = reply_text(card->record, "eesv_mac_address");

    if (!mac || !expether_card_link_is(card, "up"))
        return nullptr;
    g_autoptr(GString) id = g_string_new(mac);
    g_string_replace(id, ":", "", 0);
    return fabric_quote(g_string_prepend(id, "0x")->str);
}

/* The slots of one expansion unit share its serial number. */
static char *enclosure_of(const json_t *record)
{
    const char *serial = reply_text(record, "serial_number");

    return serial && *serial ? fabric_quote(serial) : nullptr;
}

/* What is kept of a record until the listing is whole. */
struct entry {
    struct fabric_host *host;
    struct fabric_device *device;
    int group;
    char *mac;    /* of a device */
    char **ports; /* of a host */
};

struct expether_listing {
    struct fabric_inventory *inventory;
    GArray *entries;
};

struct expether_listing *
expether_listing_new(struct fabric_inventory *inventory)
{
    struct expether_listing *listing = g_new(struct expether_listing, 1);

    listing->inventory = inventory;
    listing->entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
    return listing;
}

bool expether_listing_add(void *data, const json_t *record, GError **error)
{
    struct expether_listing *listing = data;
    struct expether_card card;

    if (!expether_card_read(&card, record, error))
        return false;
    struct entry entry = {.group = card.group};
    if (card.is_host) {
        entry.host = fabric_add_host(listing->inventory, card.id);
        entry.host->limit = expether_card_limit(&card);
        entry.host->problem = expether_card_problem(&card);
        entry.ports = read_ports(&card);
    } else {
        entry.device = fabric_add_device(listing->inventory, card.id);
        entry.device->pci_id = pci_id_of(record);
        entry.device->problem = expether_card_problem(&card);
        entry.device->enclosure = enclosure_of(record);
        entry.mac = g_strdup(reply_text(record, "mac_address"));
        if (card.group == EXPETHER_GROUP_FREE)
            entry.device->host = lingering_host(&card);
    }
    g_array_append_val(listing->entries, entry);
    return true;
}

/* `owner` is the only host in the entry's group, or NULL. */
static void join(const struct entry *entry, const struct entry *owner)
{
    struct fabric_device *device = entry->device;

    if (entry->host && !entry->host->problem && !owner) {
        entry->host->problem = g_strdup_printf(
            "another host has its ExpEther group, %d: give each host its own",
            entry->group);
    } else if (device && owner) {
        device->host = g_strdup(owner->host->id);
        device->port = find_port(owner->ports, device->id, entry->mac);
    } else if (device && entry->group != EXPETHER_GROUP_FREE) {
        device->host = g_strdup_printf("group %d", entry->group);
    }
}

void expether_listing_finish(struct expether_listing *listing)
{
    g_autoptr(GHashTable) owners = g_hash_table_new(g_int_hash, g_int_equal);
    g_autoptr(GArray) list = listing->entries;
    struct entry *entries = (void *)list->data;

    for (unsigned i = 0; i < list->len; i++)
        if (entries[i].host && entries[i].group < EXPETHER_GROUP_FREE)
            g_hash_table_insert(owners, &entries[i].group,
                                g_hash_table_contains(owners, &entries[i].group)
                                    ? nullptr
                                    : &entries[i]);
    for (unsigned i = 0; i < list->len; i++)
        join(&entries[i], g_hash_table_lookup(owners, &entries[i].group));
    for (unsigned i = 0; i < list->len; i++) {
        g_free(entries[i].mac);
        g_strfreev(entries[i].ports);
    }
    g_free(listing);
}
