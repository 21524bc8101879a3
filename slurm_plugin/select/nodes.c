/* SPDX-License-Identifier: GPL-2.0-or-later */
/* On a node in [hosts], a device of a pool type is a slot. The GRES plugin sees
 * to it that slurmd agrees. */
#include "slurm_plugin/select/nodes.h"

#include <string.h>

enum {
    SHUN_SECONDS = 600
};

static struct layout *layouts;
static uint64_t *type_table;
static int *indices;
static int layout_count;
static bool any_local[DEVICE_CLASSES], any_unregistered;
static time_t refreshed, any_shunned_until;
static json_t *remembered;
static unsigned remembered_version;

bool gres_is_part_of_gpu(const gres_state_t *gres)
{
    return xstrcmp(gres->gres_name, "shard") == 0 ||
           xstrcmp(gres->gres_name, "mps") == 0;
}

int gres_class(const gres_state_t *gres)
{
    return gres_is_part_of_gpu(gres) ? DEVICE_GPU : class_find(gres->gres_name);
}

static uint64_t to_slots(enum device_class class, bitstr_t *bitmap)
{
    const struct class_facts *facts = &class_facts[class];
    const int size = bitmap ? (int)MIN(bit_size(bitmap), facts->most) : 0;
    uint64_t slots = 0;

    for (int i = 0; i < size; i++)
        if (bit_test(bitmap, i))
            slots |= SLOT_BIT(facts->first + i);
    return slots;
}

uint64_t layout_read(const struct layout *layout, const gres_state_t *gres,
                     bitstr_t *bitmap)
{
    const int class = gres_class(gres);

    return class >= 0 && layout->local[class].numbered ? to_slots(class, bitmap)
                                                       : 0;
}

const struct layout *nodes_layout(int index)
{
    return &layouts[index];
}

int nodes_index(int node)
{
    return node < 0 ? -1 : indices[node];
}

bool nodes_have_local(enum device_class class)
{
    return any_local[class];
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
    any_shunned_until = time(nullptr) + SHUN_SECONDS;
    if (nodes_index(node) >= 0)
        layouts[nodes_index(node)].shunned_until = any_shunned_until;
}

bitstr_t *nodes_unshunned(bitstr_t *nodes)
{
    const time_t now = time(nullptr);
    bitstr_t *rest = nullptr;

    if (any_shunned_until <= now)
        return nullptr;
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

static void add_slots(struct layout *layout, enum device_class class,
                      const char *type_name, uint64_t slots)
{
    const int type = conf_find_type_of(state.conf, class, type_name);

    if (type >= 0) {
        layout->types[type] |= slots;
    } else {
        layout->local[class].slots |= slots;
        layout->local[class].count = slot_count(layout->local[class].slots);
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
static void guess(struct layout *layout, enum device_class class,
                  const char *name, const gres_node_state_t *gres)
{
    const struct class_facts *facts = &class_facts[class];
    json_t *types = json_object_get(remembered, name);
    const char *type = nullptr;
    json_t *slots = nullptr;
    int next = 0;

    for (int i = 0; i < gres->type_cnt; i++) {
        uint64_t these = 0;

        for (uint64_t n = 0; n < gres->type_cnt_avail[i] && next < facts->most;
             n++)
            these |= SLOT_BIT(facts->first + next++);
        if (!types ||
            conf_find_type_of(state.conf, class, gres->type_name[i]) < 0)
            add_slots(layout, class, gres->type_name[i], these);
    }
    json_object_foreach (types, type, slots)
        if (conf_find_type_of(state.conf, class, type) >= 0)
            add_slots(layout, class, type, (uint64_t)json_integer_value(slots));
}

static void read_without_slots(struct layout *layout, enum device_class class,
                               const gres_node_state_t *gres)
{
    layout->local[class].count = (int)MIN(gres->gres_cnt_avail, POOL_UNBOUNDED);
    for (int i = 0; i < gres->type_cnt; i++) {
        const int type =
            conf_find_type_of(state.conf, class, gres->type_name[i]);

        if (type >= 0)
            layout->types[type] = gres->type_cnt_avail[i];
    }
}

static bool has_pool_type(enum device_class class,
                          const gres_node_state_t *gres)
{
    for (int i = 0; i < gres->type_cnt; i++)
        if (conf_find_type_of(state.conf, class, gres->type_name[i]) >= 0)
            return true;
    return false;
}

static void read_class(struct layout *layout, enum device_class class,
                       const char *name, const gres_node_state_t *gres)
{
    layout->local[class].numbered =
        layout->node >= 0 &&
        (class == DEVICE_GPU || has_pool_type(class, gres));
    if (!layout->local[class].numbered) {
        read_without_slots(layout, class, gres);
    } else if (gres->topo_cnt == 0 || !gres->topo_gres_bitmap) {
        layout->registered &= gres->gres_cnt_avail == 0;
        guess(layout, class, name, gres);
    } else {
        for (int i = 0; i < gres->topo_cnt; i++)
            add_slots(layout, class, gres->topo_type_name[i],
                      to_slots(class, gres->topo_gres_bitmap[i]));
    }
    any_local[class] |= layout->local[class].count > 0;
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
        if (class_find(gres->gres_name) >= 0)
            read_class(layout, gres_class(gres), record->name, gres->gres_data);
    if (layout->node >= 0 && layout->registered &&
        (!was_registered || memcmp(before, layout->types, size) != 0))
        remember(layout, record->name);
    any_unregistered |= !layout->registered;
}

/* Slurm tells no plugin of a registration, so all is read once a second. */
void nodes_refresh(void)
{
    const time_t now = time(nullptr);
    const bool all = now != refreshed;

    if (layout_count != node_record_count) {
        nodes_reset();
    } else if (all || any_unregistered) {
        refreshed = now;
        any_unregistered = false;
        if (all)
            memset(any_local, 0, sizeof(any_local));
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
    memset(any_local, 0, sizeof(any_local));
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
    remembered = json_is_object(saved) ? json_incref(saved) : nullptr;
}
