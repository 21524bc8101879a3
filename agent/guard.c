/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Under cgroup v1 each minor costs every step a write, so only what the
 * configured types can produce is guarded. */
#include "agent/guard.h"

#include "agent/file.h"
#include "common/paths.h"
#include "daemon/channel.h"

enum {
    MINORS_PER_DRIVER = 64
};

const struct minor_range *guard_find(const GArray *ranges, dev_t number)
{
    for (guint i = 0; i < ranges->len; i++) {
        const struct minor_range *range =
            &g_array_index(ranges, struct minor_range, i);

        if (major(number) == range->major && minor(number) >= range->first &&
            minor(number) <= range->last)
            return range;
    }
    return nullptr;
}

static void add_range(GArray *ranges, struct minor_range range)
{
    if (range.major && !guard_find(ranges, makedev(range.major, range.first)))
        g_array_append_val(ranges, range);
}

static bool add_driver(const char *root, const char *driver, GArray *ranges,
                       struct err *err)
{
    const int number = devnode_major(root, driver);

    if (number < 0)
        return err_set(err,
                       "/proc/devices has no character driver '%s': load its "
                       "module before the agent starts",
                       driver);
    add_range(ranges, (struct minor_range){number, 0, MINORS_PER_DRIVER - 1});
    /* Render nodes have minors of their own. */
    if (strcmp(driver, "drm") == 0)
        add_range(ranges, (struct minor_range){number, 128, 191});
    return true;
}

GArray *guard_ranges(const char *root, const struct conf *conf, struct err *err)
{
    g_autoptr(GArray) ranges =
        g_array_new(FALSE, FALSE, sizeof(struct minor_range));

    for (size_t i = 0; i < conf->type_count; i++) {
        const struct conf_type *type = &conf->types[i];

        add_range(ranges, vendor_for(type)->guard);
        for (size_t j = 0; j < type->char_drivers.count; j++) {
            if (!add_driver(root, type->char_drivers.items[j], ranges, err)) {
                err_prefix(err, "%s:%d: type %s: ", conf->path,
                           type->section.line, type->section.name);
                return nullptr;
            }
        }
    }
    return g_steal_pointer(&ranges);
}

static void exempt_device(json_t *exempt, const GArray *ranges,
                          const struct pci *pci)
{
    struct facts facts = {};
    struct err awaited;

    if (!pci_has(pci, "driver"))
        return;
    vendor_find(pci_id(pci))->read(pci, &facts, &awaited);
    pci_find_nodes(pci, &facts.own);
    for (size_t i = 0; i < facts.own.count; i++) {
        const dev_t number = facts.own.items[i].number;

        if (guard_find(ranges, number))
            json_array_append_new(exempt, json_pack("{s:i, s:i}", "major",
                                                    major(number), "minor",
                                                    minor(number)));
    }
}

bool guard_write(const char *root, const GArray *ranges, const GArray *locals,
                 struct err *err)
{
    g_autofree char *path = g_strconcat(root, GUARD_FILE, nullptr);
    g_autoptr(json_t) guard = json_pack("{s:[], s:[]}", "ranges", "exempt");

    for (guint i = 0; i < ranges->len; i++) {
        const struct minor_range *range =
            &g_array_index(ranges, struct minor_range, i);

        json_array_append_new(json_object_get(guard, "ranges"),
                              json_pack("{s:i, s:i, s:i}", "major",
                                        range->major, "first", range->first,
                                        "last", range->last));
    }
    for (guint i = 0; i < locals->len; i++)
        exempt_device(json_object_get(guard, "exempt"), ranges,
                      &g_array_index(locals, struct pci, i));
    return file_replace_json(path, guard, FILE_PUBLIC, err);
}
