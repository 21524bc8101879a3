/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Any text as libvirt's XML of a guest and of a device. The ids that come out
 * are used as the driver uses them. */
#include "broker/fabric/virt_xml.h"
#include "tests/fuzz/fuzz.h"

static void use_id(const char *id)
{
    g_assert(virt_same_device(id, id));
    g_free(virt_device_xml(id, 1));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *xml = g_strndup((const char *)data, size);

    fuzz_conf();
    struct virt_guest *guest = virt_guest_read(xml, nullptr);
    struct virt_node *node = virt_node_read(xml, nullptr);

    for (guint i = 0; guest && i < guest->plugs->len; i++)
        use_id(((struct virt_plug *)guest->plugs->pdata[i])->id);
    if (node)
        use_id(node->id);
    g_clear_pointer(&guest, virt_guest_free);
    g_clear_pointer(&node, virt_node_free);
    return 0;
}
