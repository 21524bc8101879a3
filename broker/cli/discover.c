/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each two devices of a group that it finds have a direct path. Being joined
 * through a third GPU is not enough, so a mesh of links falls into cliques. */
#include "broker/cli/discover.h"

#include <errno.h>
#include <hwloc.h>

struct found {
    const json_t *record;
    hwloc_obj_t function; /* its PCI function */
    bool grouped;
};

struct survey {
    hwloc_topology_t topology;
    GArray *devices;                 /* struct found */
    struct hwloc_distances_s *links; /* of the kind being looked at, or NULL */
    json_t *groups;
};

static hwloc_obj_t function_of(hwloc_obj_t object)
{
    return object && object->type == HWLOC_OBJ_OS_DEVICE ? object->parent
                                                         : object;
}

/* By its UUID; or by its address, if this is the host that it is wired to. */
static hwloc_obj_t find_function(hwloc_topology_t topology,
                                 const json_t *record)
{
    const char *host = record_text(record, "host");
    const char *address = record_text(record, "address");
    const char *here =
        hwloc_obj_get_info_by_name(hwloc_get_root_obj(topology), "HostName");

    for (hwloc_obj_t os = nullptr; (os = hwloc_get_next_osdev(topology, os));) {
        const char *uuid = hwloc_obj_get_info_by_name(os, "NVIDIAUUID");

        if (uuid && record_is(record, "uuid", uuid))
            return function_of(os);
    }
    if (!host || !here || !address || !g_str_has_prefix(here, host) ||
        !strchr(".", here[strlen(host)]))
        return nullptr;
    return hwloc_get_pcidev_by_busidstring(topology, address);
}

static int index_of(const struct hwloc_distances_s *links, hwloc_obj_t function)
{
    for (unsigned i = 0; i < links->nbobjs; i++)
        if (function_of(links->objs[i]) == function)
            return (int)i;
    return -1;
}

static bool is_wired(const struct hwloc_distances_s *links, int a, int b)
{
    return links->values[(size_t)a * links->nbobjs + b] > 0;
}

static bool has_nvswitch(const struct hwloc_distances_s *links, int gpu)
{
    for (unsigned i = 0; i < links->nbobjs; i++)
        if (links->objs[i] &&
            g_strcmp0(links->objs[i]->subtype, "NVSwitch") == 0 &&
            is_wired(links, gpu, (int)i))
            return true;
    return false;
}

static bool are_linked(const struct hwloc_distances_s *links, hwloc_obj_t a,
                       hwloc_obj_t b)
{
    const int i = index_of(links, a);
    const int j = index_of(links, b);

    return i >= 0 && j >= 0 &&
           (is_wired(links, i, j) ||
            (has_nvswitch(links, i) && has_nvswitch(links, j)));
}

/* Above a switch's upstream port are a root port and the host bridge. */
static bool share_switch(hwloc_obj_t a, hwloc_obj_t b)
{
    for (hwloc_obj_t up = a->parent; up->type == HWLOC_OBJ_BRIDGE;
         up = up->parent)
        for (hwloc_obj_t other = b->parent; other; other = other->parent)
            if (other == up)
                return up->parent->type == HWLOC_OBJ_BRIDGE &&
                       up->parent->parent->type == HWLOC_OBJ_BRIDGE;
    return false;
}

static bool are_peers(const struct survey *s, const struct found *a,
                      const struct found *b)
{
    if (s->links)
        return are_linked(s->links, a->function, b->function);
    return !record_text(a->record, "peer_group") &&
           !record_text(b->record, "peer_group") &&
           share_switch(a->function, b->function);
}

static void add_group(struct survey *s, const GPtrArray *members)
{
    const char *kind = s->links ? "nvlink" : "switch";
    json_t *names = json_array();

    for (guint i = 0; i < members->len; i++) {
        struct found *member = members->pdata[i];

        member->grouped = true;
        json_array_append(names, json_object_get(member->record, "name"));
    }
    json_array_append_new(s->groups,
                          json_pack("{s:s++, s:s, s:o}", "name", kind, "-",
                                    json_string_value(json_array_get(names, 0)),
                                    "kind", kind, "devices", names));
}

static void find_cliques(struct survey *s)
{
    for (guint first = 0; first < s->devices->len; first++) {
        g_autoptr(GPtrArray) members = g_ptr_array_new();

        for (guint i = first; i < s->devices->len; i++) {
            struct found *device = &g_array_index(s->devices, struct found, i);
            bool joins = !device->grouped;

            for (guint j = 0; joins && j < members->len; j++)
                joins = are_peers(s, device, members->pdata[j]);
            if (joins)
                g_ptr_array_add(members, device);
        }
        if (members->len > 1)
            add_group(s, members);
    }
}

static void survey(struct survey *s, const json_t *records)
{
    static const char *const matrices[] = {"NVLinkBandwidth", "XGMIBandwidth"};
    g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(struct found));

    s->devices = devices;
    FOR_JSON (record, records) {
        const struct found device = {record, find_function(s->topology, record),
                                     false};

        if (device.function)
            g_array_append_val(devices, device);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(matrices); i++) {
        unsigned count = 1;

        if (hwloc_distances_get_by_name(s->topology, matrices[i], &count,
                                        &s->links, 0) != 0 ||
            count == 0)
            continue;
        find_cliques(s);
        hwloc_distances_release(s->topology, s->links);
    }
    s->links = nullptr;
    find_cliques(s);
    s->devices = nullptr;
}

json_t *discover_groups(const json_t *records, const char *file, GError **error)
{
    struct survey s = {};

    if (hwloc_topology_init(&s.topology) != 0)
        g_error("out of memory");
    hwloc_topology_set_io_types_filter(s.topology, HWLOC_TYPE_FILTER_KEEP_ALL);
    if ((file && hwloc_topology_set_xml(s.topology, file) != 0) ||
        hwloc_topology_load(s.topology) != 0) {
        cli_fail(error, CLI_FAILED, "hwloc cannot read %s: %s",
                 file ? file : "this host", strerror(errno));
    } else {
        s.groups = json_array();
        survey(&s, records);
    }
    hwloc_topology_destroy(s.topology);
    return s.groups;
}
