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
        return NULL;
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
static bool has_mac(const struct expether_card *card, const char *mac)
{
    if (!mac || g_ascii_strncasecmp(card->id, "0x", 2) != 0)
        return false;
    const char *digit = card->id + 2;
    for (; *mac; mac++)
        if (*mac != ':' && g_ascii_tolower(*mac) != g_ascii_tolower(*digit++))
            return false;
    return !*digit;
}

static bool is_named(const struct expether_card *card, const char *mac)
{
    return has_mac(card, mac) || field_is(card->record, "mac_address", mac);
}

bool expether_card_linked(const struct expether_card *device,
                          const struct expether_card *host)
{
    return expether_card_link_is(device, "up") &&
           is_named(host, reply_text(device->record, "eesv_mac_address"));
}

char *expether_card_port(const struct expether_card *device,
                         const struct expether_card *host)
{
    const json_t *ports = json_object_get(host->record, "downstream_ports");

    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        const int number = reply_number(port, "downstream_port_id");

        /* A port that is down may still carry a departed device's address. */
        if (field_is(port, "eeio_connection_status", "up") &&
            is_named(device, reply_text(port, "eeio_mac_address")) &&
            number >= 0 && number < PCI_DEVICES_PER_BUS)
            return g_strdup_printf("%02x.0", number);
    }
    return NULL;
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

/* Maps a group to its host, or to NULL when several hosts claim it. */
static GHashTable *index_hosts(struct expether_card *cards, size_t count)
{
    GHashTable *hosts = g_hash_table_new(g_int_hash, g_int_equal);

    for (struct expether_card *card = cards; card < cards + count; card++)
        if (card->is_host && card->group < EXPETHER_GROUP_FREE)
            g_hash_table_insert(
                hosts, &card->group,
                g_hash_table_contains(hosts, &card->group) ? NULL : card);
    return hosts;
}

static void add_host(struct fabric_inventory *inventory,
                     const struct expether_card *card, GHashTable *hosts)
{
    struct fabric_host *host = fabric_add_host(inventory, card->id);

    host->limit = expether_card_limit(card);
    host->problem = expether_card_problem(card);
    if (!host->problem && !g_hash_table_lookup(hosts, &card->group))
        host->problem = g_strdup_printf("another host has its ExpEther group, "
                                        "%d: give each host its own",
                                        card->group);
}

/* A device that has left its group is plugged in until its link is down. */
static char *lingering_host(const struct expether_card *card)
{
    const char *mac = reply_text(card->record, "eesv_mac_address");

    if (!mac || !expether_card_link_is(card, "up"))
        return NULL;
    g_autoptr(GString) id = g_string_new(mac);
    g_string_replace(id, ":", "", 0);
    return fabric_quote(g_string_prepend(id, "0x")->str);
}

static void add_device(struct fabric_inventory *inventory,
                       const struct expether_card *card, GHashTable *hosts)
{
    struct fabric_device *device = fabric_add_device(inventory, card->id);
    const struct expether_card *host = g_hash_table_lookup(hosts, &card->group);

    device->pci_id = pci_id_of(card->record);
    device->problem = expether_card_problem(card);
    if (host) {
        device->host = g_strdup(host->id);
        device->port = expether_card_port(card, host);
    } else if (card->group == EXPETHER_GROUP_FREE) {
        device->host = lingering_host(card);
    } else {
        device->host = g_strdup_printf("group %d", card->group);
    }
}

bool expether_read_listing(const json_t *reply,
                           struct fabric_inventory *inventory, GError **error)
{
    const json_t *records = json_object_get(reply, "devices");
    const size_t count = json_array_size(records);
    g_autofree struct expether_card *cards = g_new(struct expether_card, count);

    if (count == 0)
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "the manager lists no card, not even a host's");
    for (size_t i = 0; i < count; i++)
        if (!expether_card_read(&cards[i], json_array_get(records, i), error))
            return false;
    g_autoptr(GHashTable) hosts = index_hosts(cards, count);
    for (size_t i = 0; i < count; i++)
        (cards[i].is_host ? add_host : add_device)(inventory, &cards[i], hosts);
    return true;
}
