/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One hypervisor as a fabric: its guests are the hosts, and its PCI devices,
 * their SR-IOV functions and mediated devices, and the regions of memory that
 * [device] sections name are the devices. A device and its functions are never
 * in use together. */
#include "broker/fabric/virt.h"

enum {
    IVSHMEM_PCI_ID = 0x1af41110
};

struct libvirt {
    const struct fabric *fabric;
    struct hypervisor *hypervisor;
    GPtrArray *named; /* the ids of [device] sections, borrowed */
};

static void close_libvirt(void *state)
{
    struct libvirt *libvirt = state;

    hypervisor_free(libvirt->hypervisor);
    g_ptr_array_unref(libvirt->named);
    g_free(libvirt);
}

static bool add_named(GPtrArray *named, const struct conf_device *device,
                      GError **error)
{
    g_autofree char *xml = virt_device_xml(device->id, 0);

    if (!xml)
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "the id of [device %s] must be a PCI address such "
                           "as 0000:3b:00.0, a UUID, or shmem:NAME:SIZEM with "
                           "a power of two",
                           device->section.name);
    for (unsigned i = 0; i < named->len; i++)
        if (virt_same_device(named->pdata[i], device->id))
            return fabric_fail(error, FABRIC_ERROR_CONFIG,
                               "[device %s] names a region a second time",
                               device->section.name);
    g_ptr_array_add(named, device->id);
    return true;
}

static void *open_libvirt(struct fabric *fabric, GError **error)
{
    const struct conf *conf = fabric->conf;
    const char *url = fabric->section->url;
    g_autoptr(GPtrArray) named = g_ptr_array_new();

    if (!url || !g_uri_is_valid(url, G_URI_FLAGS_NONE, nullptr)) {
        fabric_fail(error, FABRIC_ERROR_CONFIG,
                    "url must be libvirt's URI, such as qemu:///system");
        return nullptr;
    }
    for (size_t i = 0; i < conf->device_count; i++)
        if (fabric_same_id(conf->devices[i].fabric,
                           fabric->section->section.name) &&
            !add_named(named, &conf->devices[i], error))
            return nullptr;
    struct libvirt *libvirt = g_new(struct libvirt, 1);
    *libvirt = (struct libvirt){fabric, hypervisor_new(fabric, url),
                                g_steal_pointer(&named)};
    return libvirt;
}

static bool is_named(const struct libvirt *libvirt, const char *id)
{
    for (unsigned i = 0; i < libvirt->named->len; i++)
        if (virt_same_device(libvirt->named->pdata[i], id))
            return true;
    return false;
}

/* To give a device to a guest whole destroys its functions, so one that has any
 * is pooled only by a [device] section. */
static bool is_split(const GPtrArray *nodes, const struct virt_node *node)
{
    for (unsigned i = 0; i < nodes->len; i++) {
        const struct virt_node *other = nodes->pdata[i];

        if (fabric_same_id(other->parent, node->id))
            return true;
    }
    return false;
}

static bool check_rivals(const GPtrArray *nodes, const GPtrArray *guests,
                         const struct virt_node *node, GError **error)
{
    const struct virt_plug *plug = nullptr;

    for (unsigned i = 0; i < nodes->len; i++) {
        const struct virt_node *other = nodes->pdata[i];
        const bool whole = fabric_same_id(other->id, node->parent);

        if ((whole || fabric_same_id(other->parent, node->id)) &&
            virt_find_holder(guests, other->id, &plug))
            return fabric_fail(error, FABRIC_ERROR_REFUSED, "a guest has %s %s",
                               whole ? "the whole device," : "its function",
                               other->id);
    }
    return true;
}

static struct fabric_device *add_device(struct fabric_inventory *inventory,
                                        const GPtrArray *guests, const char *id,
                                        uint32_t pci_id)
{
    struct fabric_device *device = fabric_add_device(inventory, id);
    const struct virt_plug *plug = nullptr;
    const struct virt_guest *holder = virt_find_holder(guests, id, &plug);

    device->pci_id = pci_id;
    if (holder) {
        device->host = fabric_quote(holder->name);
        device->port = g_strdup(plug->port);
    }
    return device;
}

/* Only the configured guests are hosts: others may have any name. */
static void add_hosts(const struct fabric *fabric,
                      struct fabric_inventory *inventory,
                      const GPtrArray *guests)
{
    const struct conf *conf = fabric->conf;

    for (size_t i = 0; i < conf->port_count; i++) {
        if (&conf->fabrics[conf->ports[i].fabric] != fabric->section)
            continue;
        const struct virt_guest *guest =
            virt_find_guest(guests, conf->ports[i].id);
        struct fabric_host *host =
            fabric_add_host(inventory, conf->ports[i].id);
        host->limit = guest ? guest->ports : 0;
        host->problem = virt_guest_problem(guest);
    }
}

static bool list(void *state, struct fabric_inventory *inventory,
                 GError **error)
{
    const struct libvirt *libvirt = state;
    g_autoptr(GPtrArray) nodes = virt_nodes(libvirt->hypervisor, error);
    g_autoptr(GPtrArray) guests =
        nodes ? virt_guests(libvirt->hypervisor, error) : nullptr;

    if (!guests)
        return false;
    add_hosts(libvirt->fabric, inventory, guests);
    for (unsigned i = 0; i < nodes->len; i++) {
        const struct virt_node *node = nodes->pdata[i];
        const uint32_t pci_id = is_split(nodes, node) ? 0 : node->pci_id;

        add_device(inventory, guests, node->id, pci_id)->parent =
            g_strdup(node->parent);
    }
    for (unsigned i = 0; i < libvirt->named->len; i++)
        if (virt_is_shmem(libvirt->named->pdata[i]))
            add_device(inventory, guests, libvirt->named->pdata[i],
                       IVSHMEM_PCI_ID);
    return true;
}

static bool check_node(const struct libvirt *libvirt, const char *device,
                       GError **error)
{
    struct hypervisor *hypervisor = libvirt->hypervisor;
    g_autoptr(GPtrArray) nodes = virt_nodes(hypervisor, error);
    g_autoptr(GPtrArray) guests =
        nodes ? virt_guests(hypervisor, error) : nullptr;

    if (!guests)
        return false;
    for (unsigned i = 0; i < nodes->len; i++) {
        const struct virt_node *node = nodes->pdata[i];

        if (!fabric_same_id(node->id, device))
            continue;
        if (is_split(nodes, node) && !is_named(libvirt, device))
            return fabric_fail(error, FABRIC_ERROR_REFUSED,
                               "%s is split into functions, and no [device] "
                               "section pools it whole",
                               device);
        return check_rivals(nodes, guests, node, error);
    }
    return fabric_fail(error, FABRIC_ERROR_REFUSED,
                       "the hypervisor has no device %s", device);
}

static bool attach(void *state, const char *device, const char *host,
                   char **port, GError **error)
{
    const struct libvirt *libvirt = state;

    return (virt_is_shmem(device) || check_node(libvirt, device, error)) &&
           virt_attach(libvirt->fabric, libvirt->hypervisor, device, host, port,
                       error);
}

static bool detach(void *state, const char *device, const char *host,
                   GError **error)
{
    const struct libvirt *libvirt = state;

    return virt_detach(libvirt->fabric, libvirt->hypervisor, device, host,
                       error);
}

const struct fabric_driver libvirt_driver = {
    .name = "libvirt",
    .keys = FABRIC_KEY_URL,
    .open = open_libvirt,
    .close = close_libvirt,
    .list = list,
    .attach = attach,
    .detach = detach,
};
