/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeps each device's place in the layout, the members of each enclosure and
 * peer group, and for each stock an index of the groups by how many idle
 * devices they have. So placement finds a group of any size without a search.
 * A leased device loads the links between it and its lease's host. */
#include "broker/site.h"

struct site {
    GPtrArray *groups, *boxes; /* of arrays of their devices */
    GPtrArray *indexes;
};

struct site_index {
    GQueue queues[SITE_TIERS][SLOT_MAX + 1];
    GHashTable *counts; /* by group: an array with one for each tier */
};

struct site_path {
    const struct host *host;
    struct layout_route route;
};

static void free_index(void *data)
{
    struct site_index *index = data;

    g_hash_table_unref(index->counts);
    g_free(index);
}

void site_start(struct core *core)
{
    GDestroyNotify free_list = (GDestroyNotify)g_ptr_array_unref;

    core->layout = layout_new(core->conf);
    if (!core->layout)
        g_error("out of memory");
    core->site = g_new(struct site, 1);
    *core->site = (struct site){g_ptr_array_new_with_free_func(free_list),
                                g_ptr_array_new_with_free_func(free_list),
                                g_ptr_array_new_with_free_func(free_index)};
}

void site_stop(struct core *core)
{
    g_ptr_array_unref(core->site->groups);
    g_ptr_array_unref(core->site->boxes);
    g_ptr_array_unref(core->site->indexes);
    g_free(core->site);
    layout_free(core->layout);
}

static GPtrArray *members_of(GPtrArray *lists, int index)
{
    while (lists->len <= (guint)index)
        g_ptr_array_add(lists, g_ptr_array_new());
    return lists->pdata[index];
}

const GPtrArray *site_group_members(const struct core *core, int group)
{
    return members_of(core->site->groups, group);
}

const GPtrArray *site_box_members(const struct core *core, int box)
{
    return members_of(core->site->boxes, box);
}

static void change_list(GPtrArray *lists, struct device *device, int from,
                        int to)
{
    if (from >= 0)
        g_ptr_array_remove(members_of(lists, from), device);
    if (to >= 0)
        g_ptr_array_add(members_of(lists, to), device);
}

static void set_path(struct core *core, struct device *device,
                     const struct host *host)
{
    if (device->path)
        layout_use(core->layout, &device->path->route, -1);
    g_clear_pointer(&device->path, g_free);
    if (!host)
        return;
    device->path = g_new(struct site_path, 1);
    device->path->host = host;
    layout_route(core->layout, (int)(host->node - core->nodes),
                 device->spot.box, &device->path->route);
    layout_use(core->layout, &device->path->route, 1);
}

void site_locate(struct core *core, struct device *device)
{
    const struct layout_clues clues = {
        .fabric = device->stock->domain->conf->section.name,
        .name = device->name,
        .id = device->id,
        .enclosure = device->enclosure,
    };
    const struct spot was = device->spot;
    const struct spot spot = layout_locate(core->layout, &clues);

    if (spot.box == was.box && spot.group == was.group)
        return;
    change_list(core->site->boxes, device, was.box, spot.box);
    change_list(core->site->groups, device, was.group, spot.group);
    device->spot = spot;
    set_path(core, device, nullptr);
    task_wake(core, &device->task);
}

int site_tier(const struct device *device)
{
    if (!device->shelved)
        return -1;
    return device->shelf_rank <= RANK_STRANGER ? SITE_FREE
           : device->shelf_rank == RANK_WARM   ? SITE_ELSEWHERE
                                               : -1;
}

const GQueue *site_queues(const struct stock *stock, enum site_tier tier)
{
    return stock->index ? stock->index->queues[tier] : nullptr;
}

static struct site_count *count_for(struct core *core,
                                    const struct device *device)
{
    const int tier = site_tier(device);
    struct stock *stock = device->stock;
    void *key = GINT_TO_POINTER(device->spot.group);

    if (tier < 0 || device->spot.group < 0)
        return nullptr;
    if (!stock->index) {
        stock->index = g_new0(struct site_index, 1);
        stock->index->counts =
            g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
        g_ptr_array_add(core->site->indexes, stock->index);
    }
    struct site_count *counts = g_hash_table_lookup(stock->index->counts, key);
    if (!counts) {
        counts = g_new(struct site_count, SITE_TIERS);
        for (int i = 0; i < SITE_TIERS; i++)
            counts[i] = (struct site_count){.link.data = &counts[i],
                                            .queues = stock->index->queues[i],
                                            .group = device->spot.group};
        g_hash_table_insert(stock->index->counts, key, counts);
    }
    return &counts[tier];
}

static void add_to(struct site_count *count, int change)
{
    if (!count)
        return;
    if (count->count > 0)
        g_queue_unlink(&count->queues[MIN(count->count, SLOT_MAX)],
                       &count->link);
    count->count += change;
    if (count->count > 0)
        g_queue_push_tail_link(&count->queues[MIN(count->count, SLOT_MAX)],
                               &count->link);
}

void site_account(struct core *core, struct device *device)
{
    const struct host *host = device->lease ? device->lease->host : nullptr;
    struct site_count *count = count_for(core, device);

    if (count != device->counted) {
        add_to(device->counted, -1);
        add_to(device->counted = count, 1);
    }
    if (host != (device->path ? device->path->host : nullptr))
        set_path(core, device, host);
}

const char *site_enclosure(const struct core *core, const struct device *device)
{
    const struct layout_box *box =
        device->spot.box < 0 ? nullptr : &core->layout->boxes[device->spot.box];

    return box && box->vertex >= 0 ? box->name : device->enclosure;
}

const char *site_group(const struct core *core, const struct device *device)
{
    const int group = device->spot.group;

    return group < 0 ? nullptr : core->layout->groups[group].name;
}

const char *site_kind(const struct core *core, const struct device *device)
{
    const int group = device->spot.group;

    return group < 0 ? nullptr
                     : conf_peer_names[core->layout->groups[group].kind];
}

/* The names of its enclosure and of the switches on the way to its host. */
static json_t *path_of(struct core *core, struct device *device)
{
    const struct topo *topo = core->conf->topo;
    json_t *names = json_array();

    site_account(core, device);
    if (device->spot.box < 0 || !device->path)
        return names;
    const struct layout_box *box = &core->layout->boxes[device->spot.box];
    const struct layout_route *route = &device->path->route;
    json_array_append_new(names, json_string(box->name));
    for (int i = 0, at = box->vertex; i < route->count - 1; i++) {
        const int *ends = topo->links[route->links[i]].ends;

        at = ends[ends[0] == at];
        json_array_append_new(names, json_string(topo->vertices[at].name));
    }
    return names;
}

json_t *site_describe(struct core *core, struct device *device)
{
    const struct conf_type *type = &core->conf->types[device->stock->type];

    return json_pack("{s:s, s:s?, s:s?, s:o}", "class",
                     class_names[type->class], "peer_group",
                     site_group(core, device), "peer_kind",
                     site_kind(core, device), "path", path_of(core, device));
}
