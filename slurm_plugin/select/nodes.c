/* SPDX-License-Identifier: GPL-2.0-or-later */
/* On a node in [hosts], a GPU of a pool type is a slot. The GRES plugin sees to
 * it that slurmd agrees. */
#include "slurm_plugin/select/nodes.h"

#include <string.h>

enum {
    SHUN_SECONDS = 600
};

static struct layout *layouts;
static uint64_t *type_table;
static int *indices;
static int layout_count;
static bool any_local, any_unregistered;
static time_t refreshed, any_shunned_until;
static json_t *remembered;
static unsigned remembered_version;

bool gres_is_gpu(const gres_state_t *gres)
{
    return xstrcmp(gres->gres_name, "gpu") == 0;
}

bool gres_is_part_of_gpu(const gres_state_t *gres)
{
    return xstrcmp(gres->gres_name, "shard") == 0 ||
           xstrcmp(gres->gres_name, "mps") == 0;
}

uint64_t bitmap_to_slots(bitstr_t *bitmap)
{
    const int size = bitmap ? (int)MIN(bit_size(bitmap), SLOT_MAX) : 0;
    uint64_t slots = 0;

    for (int i = 0; i < size; i++)
        if (bit_test(bitmap, i))
            slots |= SLOT_BIT(i);
    return slots;
}

const struct layout *nodes_layout(int index)
{
    return &layouts[index];
}

int nodes_index(int node)
{
    return node < 0 ? -1 : indices[node];
}

bool nodes_have_local_gpus(void)
{
    return any_local;
}

bool nodes_any_pooled(bitstr_t *nodes)
{
    FOR_NODES (i, nodes)
        if (layouts[i].node >= 0)
            return true;
    return false;
}

void nodes_shun(int node)
{
    any_shunned_until = time(NULL) + SHUN_SECONDS;
    if (nodes_index(node) >= 0)
        layouts[nodes_index(node)].shunned_until = any_shunned_until;
}

bitstr_t *nodes_unshunned(bitstr_t *nodes)
{
    const time_t now = time(NULL);
    bitstr_t *rest = NULL;

    if (any_shunned_until <= now)
        return NULL;
    FOR_NODES (i, nodes) {
        if (layouts[i].shunned_until <= now)
            continue;
        if (!rest)
            rest = bit_copy(nodes);
        bit_clear(rest, i);
    }
    return rest;
}

uint64_t layout_slots(const struct layout *layout)
{
    uint64_t slots = 0;

    for (int type = 0; layout->node >= 0 && type < type_count(); type++)
        slots |= layout->types[type];
    return slots;
}

int layout_type(const struct layout *layout, int slot)
{
    for (int type = 0; layout->node >= 0 && type < type_count(); type++)
        if (layout->types[type] & SLOT_BIT(slot))
            return type;
    return -1;
}

static void add_gpus(struct layout *layout, const char *type_name,
                     uint64_t gpus)
{
    const int type = conf_find_type(state.conf, type_name);

    if (type >= 0) {
        layout->types[type] |= gpus;
    } else {
        layout->local_gpus |= gpus;
        layout->local = slot_count(layout->local_gpus);
    }
}

static void remember(const struct layout *layout, const char *name)
{
    json_t *types = json_object();

    for (int type = 0; type < type_count(); type++)
        json_object_set_new(types, state.conf->types[type].section.name,
                            json_integer((json_int_t)layout->types[type]));
    if (!remembered)
        remembered = json_object();
    remembered_version += !json_equal(types, json_object_get(remembered, name));
    json_object_set_new(remembered, name, types);
}

/* Until a node registers: what it last said, or else slurm.conf's order. */
static void guess(struct layout *layout, const char *name,
                  const gres_node_state_t *gpus)
{
    json_t *types = json_object_get(remembered, name);
    const char *type = NULL;
    json_t *slots = NULL;
    uint64_t next = 0;

    for (int i = 0; i < gpus->type_cnt; i++) {
        uint64_t these = 0;

        for (uint64_t n = 0; n < gpus->type_cnt_avail[i] && next < SLOT_MAX;
             n++)
            these |= SLOT_BIT(next++);
        if (!types || conf_find_type(state.conf, gpus->type_name[i]) < 0)
            add_gpus(layout, gpus->type_name[i], these);
    }
    json_object_foreach (types, type, slots)
        add_gpus(layout, type, (uint64_t)json_integer_value(slots));
}

static void read_off_fabric(struct layout *layout,
                            const gres_node_state_t *gpus)
{
    layout->local = (int)MIN(gpus->gres_cnt_avail, POOL_UNBOUNDED);
    for (int i = 0; i < gpus->type_cnt; i++) {
        const int type = conf_find_type(state.conf, gpus->type_name[i]);

        if (type >= 0)
            layout->types[type] = gpus->type_cnt_avail[i];
    }
}

static void read_gpus(struct layout *layout, const char *name,
                      const gres_node_state_t *gpus)
{
    if (layout->node < 0) {
        read_off_fabric(layout, gpus);
    } else if (gpus->topo_cnt == 0 || !gpus->topo_gres_bitmap) {
        layout->registered = gpus->gres_cnt_avail == 0;
        guess(layout, name, gpus);
    } else {
        for (int i = 0; i < gpus->topo_cnt; i++)
            add_gpus(layout, gpus->topo_type_name[i],
                     bitmap_to_slots(gpus->topo_gres_bitmap[i]));
    }
}

void nodes_reread(int index)
{
    const node_record_t *record = node_record_table_ptr[index];
    struct layout *layout = &layouts[index];
    const size_t size = (size_t)type_count() * sizeof(*layout->types);
    const bool was_registered = layout->registered;
    uint64_t before[CONF_TYPES_MAX];

    memcpy(before, layout->types, size);
    memset(layout->types, 0, size);
    *layout = (struct layout){.node = layout->node,
                              .shunned_until = layout->shunned_until,
                              .types = layout->types,
                              .registered = true};
    if (!record)
        return;
    FOR_EACH (const gres_state_t, gres, record->gres_list)
        if (gres_is_gpu(gres))
            read_gpus(layout, record->name, gres->gres_data);
    if (layout->node >= 0 && layout->registered &&
        (!was_registered || memcmp(before, layout->types, size) != 0))
        remember(layout, record->name);
    any_local |= layout->local > 0;
    any_unregistered |= !layout->registered;
}

/* Slurm tells no plugin of a registration, so all is read once a second. */
void nodes_refresh(void)
{
    const time_t now = time(NULL);
    const bool all = now != refreshed;

    if (layout_count != node_record_count) {
        nodes_reset();
    } else if (all || any_unregistered) {
        refreshed = now;
        any_unregistered = false;
        any_local &= !all;
        for (int i = 0; i < layout_count; i++)
            if (all || !layouts[i].registered)
                nodes_reread(i);
    }
}

void nodes_reset(void)
{
    const size_t types = (size_t)type_count();

    xfree(layouts);
    xfree(type_table);
    xfree(indices);
    layout_count = node_record_count;
    layouts = xcalloc((size_t)layout_count + 1, sizeof(*layouts));
    type_table = xcalloc((size_t)layout_count * types + 1, sizeof(*type_table));
    indices = xcalloc(state.conf->node_count + 1, sizeof(*indices));
    memset(indices, -1, state.conf->node_count * sizeof(*indices));
    any_local = false;
    for (int i = 0; i < layout_count; i++) {
        const node_record_t *record = node_record_table_ptr[i];

        layouts[i].types = &type_table[(size_t)i * types];
        layouts[i].node =
            record ? conf_find_node(state.conf, record->name) : -1;
        if (layouts[i].node >= 0)
            indices[layouts[i].node] = i;
        nodes_reread(i);
    }
}

json_t *nodes_remembered(unsigned *version)
{
    *version = remembered_version;
    return remembered;
}

void nodes_remember(json_t *saved)
{
    json_decref(remembered);
    remembered = json_is_object(saved) ? json_incref(saved) : NULL;
}
