/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A hidden device is missing from its node's topology and from the counts by
 * type. Marking it allocated would not do: Slurm ignores allocations when it
 * asks whether a job can ever run, and undoes them when it looks ahead. */
#include "slurm_plugin/select/mask.h"

#include "slurm_plugin/select/nodes.h"

/* One line of a node's topology, less some devices. */
struct cut {
    gres_node_state_t *gres;
    int topo;
    uint64_t bits, available, allocated;
};

static struct cut *cuts;
static size_t cut_count, cut_room;

uint64_t mask_allocated(int index)
{
    uint64_t slots = 0;

    FOR_EACH (const gres_state_t, gres, node_record_table_ptr[index]->gres_list)
        if (!gres_is_part_of_gpu(gres))
            slots |= layout_read(
                nodes_layout(index), gres,
                ((gres_node_state_t *)gres->gres_data)->gres_bit_alloc);
    return slots;
}

static void apply(const struct cut *cut, int sign)
{
    gres_node_state_t *gres = cut->gres;
    const uint64_t available = (uint64_t)sign * cut->available;
    const uint64_t allocated = (uint64_t)sign * cut->allocated;

    FOR_SLOTS (bit, cut->bits)
        (sign > 0 ? bit_set : bit_clear)(gres->topo_gres_bitmap[cut->topo],
                                         bit);
    gres->topo_gres_cnt_avail[cut->topo] += available;
    gres->topo_gres_cnt_alloc[cut->topo] += allocated;
    for (int i = 0; i < gres->type_cnt; i++) {
        if (gres->type_id[i] == gres->topo_type_id[cut->topo]) {
            gres->type_cnt_avail[i] += available;
            gres->type_cnt_alloc[i] += allocated;
        }
    }
}

static void hide_line(const struct layout *layout, const gres_state_t *whole,
                      int topo, uint64_t slots)
{
    gres_node_state_t *gres = whole->gres_data;
    const uint64_t line =
        layout_read(layout, whole, gres->topo_gres_bitmap[topo]);

    slots &= line;
    if (!slots)
        return;
    struct cut cut = {.gres = gres,
                      .topo = topo,
                      .bits = slots >> class_facts[gres_class(whole)].first};
    /* A line of shards has one GPU, and counts shards. */
    if (slots == line) {
        cut.available = gres->topo_gres_cnt_avail[topo];
        cut.allocated = gres->topo_gres_cnt_alloc[topo];
    } else {
        cut.available = (uint64_t)slot_count(slots);
        cut.allocated = (uint64_t)slot_count(
            slots & layout_read(layout, whole, gres->gres_bit_alloc));
    }
    if (cut_count == cut_room) {
        cut_room = 2 * cut_room + 16;
        xrecalloc(cuts, cut_room, sizeof(*cuts));
    }
    cuts[cut_count++] = cut;
    apply(&cut, -1);
}

void mask_hide(int index, uint64_t slots)
{
    if (!slots)
        return;
    FOR_EACH (const gres_state_t, gres,
              node_record_table_ptr[index]->gres_list) {
        const gres_node_state_t *node = gres->gres_data;

        for (int topo = 0; node->topo_gres_bitmap && topo < node->topo_cnt;
             topo++)
            hide_line(nodes_layout(index), gres, topo, slots);
    }
}

void mask_lift(void)
{
    while (cut_count > 0)
        apply(&cuts[--cut_count], +1);
}
