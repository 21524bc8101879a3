/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Moves a device in and out of running guests. Nothing is remembered, so a
 * restart of libvirtd or of a guest changes only what is read. libvirt accepts
 * an unplug that the guest may never carry out: a device has left only once
 * libvirt has heard so from QEMU, and no longer shows it. */
#include "broker/fabric/virt.h"

#include "broker/fabric/turns.h"

enum {
    EJECTION_GRACE_S = 2
};

GPtrArray *virt_guests(struct hypervisor *hypervisor, GError **error)
{
    g_autoptr(json_t) replies = hypervisor_guests(hypervisor, error);
    g_autoptr(GPtrArray) guests =
        g_ptr_array_new_with_free_func(virt_guest_free);

    for (size_t i = 0; i < json_array_size(replies); i++) {
        const json_t *reply = json_array_get(replies, i);
        struct virt_guest *guest = virt_guest_read(
            json_string_value(json_object_get(reply, "xml")), error);

        if (!guest)
            return nullptr;
        guest->paused = json_is_true(json_object_get(reply, "paused"));
        g_ptr_array_add(guests, guest);
    }
    return replies ? g_steal_pointer(&guests) : nullptr;
}

/* A mediated device is a function of what it hangs from, and looks like it. */
static void adopt(const GPtrArray *nodes, struct virt_node *mediated)
{
    for (unsigned i = 0; i < nodes->len; i++) {
        const struct virt_node *node = nodes->pdata[i];

        if (g_strcmp0(node->name, mediated->above) == 0) {
            mediated->parent = g_strdup(node->id);
            mediated->pci_id = node->pci_id;
            return;
        }
    }
}

GPtrArray *virt_nodes(struct hypervisor *hypervisor, GError **error)
{
    g_autoptr(json_t) replies = hypervisor_devices(hypervisor, error);
    g_autoptr(GPtrArray) nodes = g_ptr_array_new_with_free_func(virt_node_free);

    for (size_t i = 0; i < json_array_size(replies); i++) {
        struct virt_node *node = virt_node_read(
            json_string_value(json_array_get(replies, i)), error);

        if (!node)
            return nullptr;
        g_ptr_array_add(nodes, node);
    }
    for (unsigned i = 0; i < nodes->len; i++) {
        struct virt_node *node = nodes->pdata[i];

        if (g_uuid_string_is_valid(node->id))
            adopt(nodes, node);
    }
    return replies ? g_steal_pointer(&nodes) : nullptr;
}

const struct virt_guest *virt_find_guest(const GPtrArray *guests,
                                         const char *name)
{
    for (unsigned i = 0; i < guests->len; i++) {
        const struct virt_guest *guest = guests->pdata[i];

        if (fabric_same_id(guest->name, name))
            return guest;
    }
    return nullptr;
}

const struct virt_guest *virt_find_holder(const GPtrArray *guests,
                                          const char *device,
                                          const struct virt_plug **plug)
{
    for (unsigned i = 0; i < guests->len; i++) {
        const struct virt_guest *guest = guests->pdata[i];

        for (unsigned k = 0; k < guest->plugs->len; k++) {
            *plug = guest->plugs->pdata[k];
            if (virt_same_device(device, (*plug)->id))
                return guest;
        }
    }
    *plug = nullptr;
    return nullptr;
}

char *virt_guest_problem(const struct virt_guest *guest)
{
    if (!guest)
        return g_strdup("the hypervisor has no guest of that name");
    if (!guest->active || guest->paused)
        return g_strdup("the guest is not running");
    if (guest->needs_ports && guest->ports == 0)
        return g_strdup("the guest has no spare port: add a pcie-root-port "
                        "controller for each slot");
    return nullptr;
}

/* Finds the device in the guest. *plug is NULL if it is in none. */
static bool locate(const GPtrArray *guests, const char *device,
                   const char *name, const struct virt_plug **plug,
                   GError **error)
{
    const struct virt_guest *holder = virt_find_holder(guests, device, plug);

    if (!holder || fabric_same_id(holder->name, name))
        return true;
    g_autofree char *other = fabric_quote(holder->name);
    return fabric_fail(error, FABRIC_ERROR_FOREIGN, "%s is in guest %s", device,
                       other);
}

/* The port is chosen here, as libvirt finds none for a device that does not
 * say that it is PCI Express. */
static bool plug_in(struct hypervisor *hypervisor, const GPtrArray *guests,
                    const char *device, const char *name, GError **error)
{
    const struct virt_guest *guest = virt_find_guest(guests, name);
    g_autofree char *problem = virt_guest_problem(guest);

    if (problem)
        return fabric_fail(error, FABRIC_ERROR_REFUSED, "%s: %s", name,
                           problem);
    if (guest->needs_ports && !guest->free_bus)
        return fabric_fail(error, FABRIC_ERROR_REFUSED,
                           "all %d ports of %s are taken", guest->ports, name);
    g_autofree char *xml = virt_device_xml(device, guest->free_bus);
    if (!xml)
        return fabric_fail(error, FABRIC_ERROR_REFUSED,
                           "%s is not the id of a libvirt device", device);
    return hypervisor_plug(hypervisor, guest->name, xml, error);
}

bool virt_attach(const struct fabric *fabric, struct hypervisor *hypervisor,
                 const char *device, const char *guest, char **port,
                 GError **error)
{
    g_autoptr(turn) held =
        turn_take(hypervisor, guest, fabric_deadline(fabric));
    const struct virt_plug *plug = nullptr;

    if (!held)
        return fabric_fail(error, FABRIC_ERROR_REFUSED,
                           "%s is still taking other devices after %d s", guest,
                           fabric->section->timeout);
    g_autoptr(GPtrArray) guests = virt_guests(hypervisor, error);
    if (!guests || !locate(guests, device, guest, &plug, error))
        return false;
    if (!plug) {
        if (!plug_in(hypervisor, guests, device, guest, error))
            return false;
        g_ptr_array_unref(guests);
        guests = virt_guests(hypervisor, error);
        if (!guests || !locate(guests, device, guest, &plug, error))
            return fabric_doubt(error);
    }
    if (!plug)
        return fabric_fail(error, FABRIC_ERROR_UNKNOWN,
                           "%s has left %s again at once", device, guest);
    *port = g_strdup(plug->port);
    return true;
}

/* One detach. */
struct removal {
    struct hypervisor *hypervisor;
    const char *device, *guest;
    int64_t ask_after;
    bool seen, asked, accepted;
};

/* True once the device is out. A guest that is busy with the port declines the
 * request, so that is made until it has been accepted. */
static bool try_detach(struct removal *r, GError **error)
{
    g_autoptr(GPtrArray) guests = virt_guests(r->hypervisor, error);
    const struct virt_plug *plug = nullptr;

    if (!guests || !locate(guests, r->device, r->guest, &plug, error))
        return false;
    if (!plug)
        return true;
    r->seen = true;
    if (!r->accepted && g_get_monotonic_time() >= r->ask_after) {
        r->asked = true;
        r->accepted = hypervisor_unplug(r->hypervisor,
                                        virt_find_guest(guests, r->guest)->name,
                                        plug->alias, error);
        if (!r->accepted)
            return false;
    }
    return fabric_fail(error, FABRIC_ERROR_REFUSED, "%s has not let go of %s",
                       r->guest, r->device);
}

/* As a rule the guest has just ejected the device itself, and libvirt is about
 * to hear so. A request that crosses that event can crash libvirt 9.0, so the
 * event is given time first. */
bool virt_detach(const struct fabric *fabric, struct hypervisor *hypervisor,
                 const char *device, const char *guest, GError **error)
{
    struct removal removal = {hypervisor, device, guest,
                              .ask_after =
                                  g_get_monotonic_time() +
                                  EJECTION_GRACE_S * G_TIME_SPAN_SECOND};
    const int64_t deadline =
        fabric_deadline(fabric) + EJECTION_GRACE_S * G_TIME_SPAN_SECOND;
    g_autoptr(GError) failure = nullptr;
    unsigned seen = 0;

    do {
        g_clear_error(&failure);
        seen = hypervisor_events();
        if (try_detach(&removal, &failure))
            return true;
    } while (removal.seen && hypervisor_await(hypervisor, seen, deadline));
    g_propagate_error(error, g_steal_pointer(&failure));
    return removal.asked && fabric_doubt(error);
}
