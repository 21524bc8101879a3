/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Records of 40G cards, with the habits of real ones: every scalar is a string,
 * class codes have no leading zero, neighbours share a serial number, and a
 * host's port keeps the address of a device that has left.
 */
#include "expether-record.h"

static guint64 card_mac(const struct fabric *fabric, bool is_eeio,
                        unsigned number)
{
    return G_GUINT64_CONSTANT(0x020000000000) | fabric->index << 20 |
           (unsigned)is_eeio << 16 | number;
}

static guint64 eesv_mac(const struct adapter *adapter)
{
    return adapter ? card_mac(adapter->fabric, false, adapter->host->number)
                   : 0;
}

static guint64 eeio_mac(const struct device *device)
{
    return device ? card_mac(device->fabric, true, device->number) : 0;
}

static char *format_id(guint64 mac)
{
    return g_strdup_printf("0x%012" G_GINT64_MODIFIER "x", mac);
}

static json_t *format_mac(guint64 mac)
{
    g_autofree char *id = format_id(mac);

    return json_sprintf("%.2s:%.2s:%.2s:%.2s:%.2s:%.2s", id + 2, id + 4, id + 6,
                        id + 8, id + 10, id + 12);
}

char *eesv_id(const struct adapter *adapter)
{
    return format_id(eesv_mac(adapter));
}

char *eeio_id(const struct device *device)
{
    return format_id(eeio_mac(device));
}

unsigned eesv_group(const struct adapter *adapter)
{
    return adapter->zone ? adapter->zone : GROUP_UNSET_EESV;
}

unsigned eeio_group(const struct device *device)
{
    if (!device->host)
        return GROUP_FREE_EEIO;
    return eesv_group(fabric_adapter(device->fabric, device->host));
}

json_t *expether_number(gint64 number)
{
    return json_sprintf("%" G_GINT64_FORMAT, number);
}

static const char *up(bool is_up)
{
    return is_up ? "up" : "down";
}

static json_t *card_record(guint64 mac, unsigned group, bool alive,
                           gint64 changed)
{
    static const char *const constant[][2] = {
        {"admin_status", "enabled"},
        {"monitoring_status", "enabled"},
        {"type", "40g"},
        {"power_status", "on"},
        {"uid_switch_status", "off"},
        {"pcie_link_width", "x8"},
        {"ee_version", "v2.0"},
        {"vlan_tagging", "disabled"},
        {"multi_mac_addresses", "disabled"},
    };
    g_autofree char *id = format_id(mac);
    json_t *record = json_pack(
        "{ss so so so s[ss] s[ss] ss ss}", "id", id, "mac_address",
        format_mac(mac), "group_id", expether_number(group), "update_time",
        expether_number(changed), "notification_status0", up(alive), "down",
        "notification_status1", "down", up(alive), "link_status0", up(alive),
        "link_status1", up(alive));

    for (size_t i = 0; i < G_N_ELEMENTS(constant); i++)
        json_object_set_new(record, constant[i][0],
                            json_string(constant[i][1]));
    return record;
}

json_t *eesv_record(const struct adapter *adapter)
{
    unsigned limit = adapter->fabric->host_limit;
    json_t *ports = json_array();
    gint64 changed = 0;

    for (unsigned i = 0; i < limit; i++) {
        const struct device *wired = adapter->wired[i];
        const struct device *last = adapter->last[i];

        json_array_append_new(
            ports,
            json_pack("{so ss so}", "downstream_port_id", expether_number(i),
                      "eeio_connection_status", up(wired && !wired->dead),
                      "eeio_mac_address", format_mac(eeio_mac(last))));
        if (last)
            changed = MAX(changed, last->changed);
    }
    json_t *record =
        card_record(eesv_mac(adapter), eesv_group(adapter), true, changed);
    json_object_update_new(
        record,
        json_pack("{ss ss ss so so ss ss so}", "status", "eesv", "device_id",
                  "0x1d", "model", "ExpEther Board (40G)", "serial_number",
                  json_sprintf("B%06u", adapter->host->number),
                  "max_eeio_count", expether_number(limit), "host_model", "",
                  "host_serial_number", "", "downstream_ports", ports));
    return record;
}

json_t *eeio_record(const struct device *device)
{
    const struct model *model = device->model;
    bool connected = device->host && !device->dead;
    const struct adapter *adapter =
        connected ? fabric_adapter(device->fabric, device->host) : nullptr;
    json_t *record = card_record(eeio_mac(device), eeio_group(device),
                                 !device->dead, device->changed);

    json_object_update_new(
        record,
        json_pack("{ss ss ss so ss ss ss so ss so so so}", "status", "eeio",
                  "device_id", "0x1e", "model",
                  "ExpEther IO Expansion Unit (40G)", "serial_number",
                  json_string(device->enclosure), "path_status0", up(connected),
                  "path_status1", up(connected), "eesv_connection_status",
                  up(connected), "eesv_mac_address",
                  format_mac(eesv_mac(adapter)), "pcie_connection_status",
                  up(!device->dead), "pcie_vendor_id",
                  json_sprintf("0x%x", model->vendor_id), "pcie_device_id",
                  json_sprintf("0x%x", model->device_id), "pcie_class_code",
                  json_sprintf("0x%x", model->class_code)));
    return record;
}
