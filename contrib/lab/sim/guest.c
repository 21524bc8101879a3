/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Plugs real PCI devices into real kernels. A device is QEMU's ivshmem, whose
 * memory is a file that stays as it is between hosts. A host holds a device
 * while its kernel lists it, and a host that does not answer holds on.
 */
#include "guest.h"

#include "fault.h"

#include <fcntl.h>
#include <gio/gunixsocketaddress.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_CONTROLLER = 3,
    OVERSIZED_MIB = 4096, /* no bridge's window has room for it */
    ANSWER_S = 20,
    EJECT_MS =
        3000, /* a port's power goes off a second after the kernel's call */
    UNPLUG_MS = 20000,
    RETRY_MS = 5,
};

static char *uri, *serial_ports;
static int mib;
static virConnectPtr connection;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(virDomain, virDomainFree)

static void keep_quiet(void *, virErrorPtr)
{
}

static bool open_hosts(struct world *, GKeyFile *config, GError **error)
{
    uri = g_key_file_get_string(config, "hardware", "uri", nullptr);
    serial_ports =
        g_key_file_get_string(config, "hardware", "serial_ports", nullptr);
    mib = g_key_file_get_integer(config, "hardware", "mib", nullptr);
    virSetErrorFunc(nullptr, keep_quiet);
    if (uri && serial_ports && mib > 0)
        return true;
    g_set_error(error, SIM_ERROR, 0,
                "hardware: uri, serial_ports and mib must be set");
    return false;
}

/* Hardware does not fail because libvirtd is restarted, so this waits. */
static virDomain *find_domain(const struct host *host)
{
    virDomain *domain = nullptr;

    while (!connection ||
           !(domain = virDomainLookupByName(connection, host->name))) {
        if (virGetLastErrorCode() == VIR_ERR_NO_DOMAIN)
            g_error("there is no guest %s", host->name);
        g_clear_pointer(&connection, virConnectClose);
        g_usleep((gulong)RETRY_MS * 1000);
        connection = virConnectOpen(uri);
    }
    return domain;
}

static char *alias_of(const struct device *device)
{
    return g_strconcat("ua-", device->name, nullptr);
}

static bool is_in(virDomain *domain, const struct device *device)
{
    g_autofree char *xml = virDomainGetXMLDesc(domain, 0);
    g_autofree char *alias = g_strdup_printf("'ua-%s'", device->name);

    return virDomainIsActive(domain) != 0 && (!xml || strstr(xml, alias));
}

/* The stand-in driver reads a device's UUID from the end of its memory. */
static void engrave(const struct device *device)
{
    g_autofree char *path = g_strconcat("/dev/shm/", device->name, nullptr);
    char plate[64] = "";
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);

    if (file < 0)
        return;
    g_strlcpy(plate, device->uuid, sizeof plate);
    if (pwrite(file, plate, sizeof plate,
               ((off_t)mib << 20) - (off_t)sizeof plate) != sizeof plate)
        g_error("cannot write %s", path);
    close(file);
}

/* A guest that is switched on finds what was wired to it meanwhile. */
static void plug(struct world *world, struct device *device)
{
    g_autoptr(virDomain) domain = find_domain(device->host);
    bool oversized = fault_on_device(world, FAULT_NO_BAR, device, nullptr);
    g_autofree char *alias = alias_of(device);
    g_autofree char *xml = g_strdup_printf(
        "<shmem name='%s%s' role='peer'><model type='ivshmem-plain'/>"
        "<size unit='M'>%d</size><alias name='%s'/>"
        "<address type='pci' bus='%u' slot='0' function='0'/></shmem>",
        device->name, oversized ? "-oversized" : "",
        oversized ? OVERSIZED_MIB : mib, alias,
        FIRST_CONTROLLER + device->port);
    unsigned flags = VIR_DOMAIN_AFFECT_CONFIG;

    if (fault_on_device(world, FAULT_UNSEEN, device, nullptr))
        return;
    engrave(device);
    if (virDomainIsActive(domain) == 1)
        flags |= VIR_DOMAIN_AFFECT_LIVE;
    if (virDomainAttachDeviceFlags(domain, xml, flags) != 0)
        g_message("%s: cannot plug it in: %s", device->name,
                  virGetLastErrorMessage());
}

/* Returns the address that the kernel has for the device, "none", or NULL. */
static char *ask_kernel(const struct device *device)
{
    g_autofree char *path =
        g_strdup_printf("%s/%s.serial", serial_ports, device->host->name);
    g_autoptr(GSocketAddress) address = g_unix_socket_address_new(path);
    g_autoptr(GSocketClient) client = g_socket_client_new();
    g_autofree char *port = g_strdup_printf("%02x\n", device->port);

    g_socket_client_set_timeout(client, ANSWER_S);
    g_socket_client_set_enable_proxy(client, FALSE);
    g_autoptr(GSocketConnection) serial = g_socket_client_connect(
        client, G_SOCKET_CONNECTABLE(address), nullptr, nullptr);
    if (!serial || g_socket_send(g_socket_connection_get_socket(serial), port,
                                 strlen(port), nullptr, nullptr) < 0)
        return nullptr;
    g_autoptr(GDataInputStream) lines = g_data_input_stream_new(
        g_io_stream_get_input_stream(G_IO_STREAM(serial)));
    g_autofree char *answer =
        g_data_input_stream_read_line(lines, nullptr, nullptr, nullptr);
    return answer && !strncmp(answer, port, 2) && answer[2]
               ? g_strdup(answer + 3)
               : nullptr;
}

static bool holds(struct world *, struct device *device)
{
    g_autoptr(virDomain) domain = find_domain(device->host);

    if (!is_in(domain, device))
        return false;
    g_autofree char *address = ask_kernel(device);
    return g_strcmp0(address, "none") != 0;
}

static bool leaves(virDomain *domain, const struct device *device, int ms)
{
    gint64 end = g_get_monotonic_time() + (gint64)ms * 1000;

    while (is_in(domain, device)) {
        if (g_get_monotonic_time() > end)
            return false;
        g_usleep((gulong)RETRY_MS * 1000);
    }
    return true;
}

/* QEMU cannot tear a device out. It has the guest's kernel remove it, which
 * asks neither the agent nor the device's users. */
static void unplug(struct world *world, struct device *device)
{
    g_autoptr(virDomain) domain = find_domain(device->host);
    g_autofree char *alias = alias_of(device);

    virDomainDetachDeviceAlias(domain, alias, VIR_DOMAIN_AFFECT_CONFIG);
    if (!holds(world, device) && leaves(domain, device, EJECT_MS))
        return;
    virDomainDetachDeviceAlias(domain, alias, VIR_DOMAIN_AFFECT_LIVE);
    if (!leaves(domain, device, UNPLUG_MS))
        g_message("%s: %s does not give it up", device->name,
                  device->host->name);
}

static void faults_changed(struct world *, struct device *)
{
}

static void describe(const struct device *device, json_t *view)
{
    g_autofree char *address = ask_kernel(device);
    bool none = !g_strcmp0(address, "none");

    json_object_update_new(view, json_pack("{ss? sb}", "address",
                                           none ? nullptr : address, "held",
                                           address && !none));
}

const struct hardware guest_hardware = {
    .name = "guest",
    .open = open_hosts,
    .plug = plug,
    .holds = holds,
    .unplug = unplug,
    .faults_changed = faults_changed,
    .describe = describe,
};
