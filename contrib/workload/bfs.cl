/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One level of a search, for the `count` vertices from `first` that a device
 * owns. `parents` and the bitmap `found` have only those. */

/* Top-down: a group offers one vertex of the frontier to its neighbours. */
kernel void push(global const long *starts, global const long *neighbours,
                 global const long *frontier, global long *parents,
                 global uint *found, long first, long count)
{
    const long vertex = frontier[get_group_id(0)];

    for (long i = starts[vertex] + get_local_id(0); i < starts[vertex + 1];
         i += get_local_size(0)) {
        const long own = neighbours[i] - first;
        const uint bit = 1u << (own & 31);

        if (parents[own] == -1 && !(atomic_or(&found[own >> 5], bit) & bit))
            parents[own] = vertex;
    }
}

/* Bottom-up: a vertex looks for a neighbour in the frontier's bitmap. */
kernel void pull(global const long *starts, global const long *neighbours,
                 global const uint *frontier, global long *parents,
                 global uint *found, long first, long count)
{
    const long own = get_global_id(0);

    if (own >= count || parents[own] != -1)
        return;
    for (long i = starts[own]; i < starts[own + 1]; i++) {
        const long vertex = neighbours[i];

        if (frontier[vertex >> 5] >> (vertex & 31) & 1) {
            parents[own] = vertex;
            atomic_or(&found[own >> 5], 1u << (own & 31));
            return;
        }
    }
}
