/* SPDX-License-Identifier: GPL-2.0-or-later */
/* libvirt's test driver cannot plug devices, so the linker sends those calls
 * here, and the simulator's switchboard keeps the wiring: gpuN is the function
 * 0000:3b:00.N. Its faults then reach the libvirt driver too. A request that
 * it does not answer, or refuses the login of, loses the connection. */
#include <check.h>
#include <libvirt/libvirt.h>
#include <stdatomic.h>
#include <string.h>

#include "tests/unit/rig.h"

virConnect *__real_virConnectOpen(const char *uri);
virConnect *__wrap_virConnectOpen(const char *uri);
int __wrap_virConnectIsAlive(virConnect *connection);
char *__real_virDomainGetXMLDesc(virDomain *domain, unsigned flags);
char *__wrap_virDomainGetXMLDesc(virDomain *domain, unsigned flags);
int __wrap_virDomainAttachDeviceFlags(virDomain *domain, const char *xml,
                                      unsigned flags);
int __wrap_virDomainDetachDeviceAlias(virDomain *domain, const char *alias,
                                      unsigned flags);

static atomic_bool lost;

char *rig_libvirt_conf(void)
{
    g_autofree char *path =
        g_build_filename(rig.directory, "hypervisor", nullptr);
    g_autoptr(GString) xml = g_string_new("<node>");

    for (int i = 0; i < RIG_GPUS; i++)
        g_string_append_printf(
            xml,
            "<device><name>gpu%d</name><parent>computer</parent><capability "
            "type='pci'><domain>0</domain><bus>59</bus><slot>0</slot><function>"
            "%d</function><product id='0x20b0'/><vendor id='0x10de'/>"
            "</capability></device>",
            i, i);
    for (int guest = 1; guest <= 2; guest++) {
        g_string_append_printf(
            xml,
            "<domain "
            "type='test'><name>n%d</name><memory>8192</memory><os><type>"
            "hvm</type></os><devices><controller type='pci' index='0' "
            "model='pcie-root'/>",
            guest);
        for (int port = 1; port <= RIG_SLOTS; port++)
            g_string_append_printf(
                xml,
                "<controller type='pci' index='%d' model='pcie-root-port'>"
                "<address type='pci' bus='0' slot='%d' function='1'/>"
                "</controller>",
                port, port);
        g_string_append(xml, "</devices></domain>");
    }
    g_string_append(xml, "</node>");
    ck_assert(g_file_set_contents_full(
        path, xml->str, -1, G_FILE_SET_CONTENTS_NONE, 0600, nullptr));
    return g_strdup_printf(
        "driver=libvirt\nurl=test://%s\n[hosts f]\nn1=n1\nn2=n2\n", path);
}

static json_t *ask(const char *path, const json_t *body)
{
    long status = 0;
    g_autoptr(json_t) reply = rig_request(path, body, &status);

    lost = lost || status != 200 || !reply;
    return status == 200 ? g_steal_pointer(&reply) : nullptr;
}

virConnect *__wrap_virConnectOpen(const char *uri)
{
    lost = false;
    return __real_virConnectOpen(uri);
}

int __wrap_virConnectIsAlive(virConnect *)
{
    return !lost;
}

char *__wrap_virDomainGetXMLDesc(virDomain *domain, unsigned flags)
{
    g_autoptr(json_t) state = ask("/state", nullptr);
    g_autofree char *plain = __real_virDomainGetXMLDesc(domain, flags);

    if (!reply_text(json_array_get(json_object_get(state, "cards"), 0), "name"))
        return nullptr;
    GString *xml = g_string_new(plain);
    REPLY_EACH (card, json_object_get(state, "cards")) {
        if (!reply_is(card, "server", virDomainGetName(domain)))
            continue;
        const char number = reply_text(card, "name")[strlen("gpu")];
        g_autofree char *plug = g_strdup_printf(
            "<hostdev mode='subsystem' type='pci'><source><address domain='0' "
            "bus='0x3b' slot='0' function='%c'/></source><alias name='ua-%c'/>"
            "<address type='pci' bus='%c' slot='0' function='0'/></hostdev>"
            "</devices>",
            number, number, reply_text(card, "bridge")[1] + 1);
        g_string_replace(xml, "</devices>", plug, 1);
    }
    return g_string_free(xml, false);
}

static int patch(virDomain *domain, char number, bool connect)
{
    g_autoptr(json_t) body =
        json_pack("[{so ss sb}]", "card", json_sprintf("gpu%c", number),
                  "server", virDomainGetName(domain), "connect", connect);
    g_autoptr(json_t) results = ask("/patch", body);

    return json_is_true(json_array_get(results, 0)) ? 0 : -1;
}

int __wrap_virDomainAttachDeviceFlags(virDomain *domain, const char *xml,
                                      unsigned)
{
    static const char key[] = "function=\"0x";

    return patch(domain, strstr(xml, key)[sizeof(key) - 1], true);
}

int __wrap_virDomainDetachDeviceAlias(virDomain *domain, const char *alias,
                                      unsigned)
{
    return patch(domain, alias[strlen("ua-")], false);
}
