/* SPDX-License-Identifier: GPL-2.0-or-later */
/* No cable is ever promised more than its bandwidth. A circuit takes the fewest
 * hops that have room, and of those the path on which it would get most. To fit
 * a whole job is NP-hard, so a circuit that finds no room goes first in another
 * try, a few times. */
#include "broker/circuits/route.h"

#include <glib.h>

#include "common/circuit.h"
#include "common/shape.h"

enum {
    TRIES = 8
};

struct network *network_new(const struct conf *conf)
{
    const struct topo *topo = conf->topo;
    const struct network network = {
        .topo = topo,
        .links = g_new0(struct link_use, topo->link_count),
        .vertices = g_new0(struct vertex_use, topo->vertex_count),
        .queue = g_new(int, topo->vertex_count),
    };

    for (int i = 0; i < topo->link_count; i++)
        network.links[i].cable = topo_is_cable(conf, topo, i);
    return g_memdup2(&network, sizeof(network));
}

void network_free(struct network *network)
{
    g_free(network->links);
    g_free(network->vertices);
    g_free(network->queue);
    g_free(network);
}

static int other_end(const struct topo *topo, int link, int vertex)
{
    const int *ends = topo->links[link].ends;

    return ends[ends[0] == vertex];
}

void path_vertices(const struct topo *topo, const struct path *path,
                   int vertices[static TOPO_HOPS_MAX + 1])
{
    vertices[0] = path->ends[0];
    for (int i = 0; i < path->hops; i++)
        vertices[i + 1] = other_end(topo, path->links[i], vertices[i]);
}

void network_take(struct network *network, const struct path *path,
                  int64_t rate, int sign)
{
    int vertices[TOPO_HOPS_MAX + 1];

    path_vertices(network->topo, path, vertices);
    for (int i = 0; i <= path->hops; i++)
        network->vertices[vertices[i]].circuits += sign;
    for (int i = 0; i < path->hops; i++) {
        network->links[path->links[i]].reserved += sign * rate;
        network->links[path->links[i]].circuits += sign;
    }
}

static bool is_switch(const struct network *network, int vertex)
{
    return network->topo->vertices[vertex].kind == TOPO_SWITCH;
}

static bool has_room(const struct network *network, int vertex)
{
    const struct vertex_use *use = &network->vertices[vertex];

    return !use->down &&
           use->circuits < (is_switch(network, vertex) ? CIRCUITS_PER_SWITCH_MAX
                                                       : CIRCUITS_PER_NODE_MAX);
}

/* Notes the way from one vertex to the next, if it is the best so far. Returns
 * whether it is the first. */
static bool reach(struct network *network, int from, int link, int to,
                  int64_t rate)
{
    const struct link_use *cable = &network->links[link];
    const struct vertex_use *near = &network->vertices[from];
    struct vertex_use *far = &network->vertices[to];
    const int64_t room = network->topo->links[link].bandwidth - cable->reserved;
    const bool first = far->search != network->searches;

    if (!cable->cable || cable->down[0] || cable->down[1] ||
        room < MAX(rate, 1) || !has_room(network, to) ||
        near->hops == TOPO_HOPS_MAX)
        return false;
    const int64_t share = MIN(near->share, room / (cable->circuits + 1));
    if (first || (far->hops == near->hops + 1 && share > far->share)) {
        far->search = network->searches;
        far->hops = near->hops + 1;
        far->link = link;
        far->share = share;
    }
    return first;
}

/* Breadth first, over switches only: a switch may have very many nodes. */
static void search(struct network *network, int start, int goal, int64_t rate)
{
    const struct topo_vertex *last = &network->topo->vertices[goal];
    const struct vertex_use *found = &network->vertices[goal];
    int count = 0;

    network->vertices[start].search = ++network->searches;
    network->vertices[start].hops = 0;
    network->vertices[start].share = INT64_MAX;
    network->queue[count++] = start;
    for (int next = 0; next < count; next++) {
        const int at = network->queue[next];
        const struct topo_vertex *vertex = &network->topo->vertices[at];

        if (found->search == network->searches &&
            found->hops <= network->vertices[at].hops)
            return;
        for (int i = 0; i < last->edge_count; i++)
            if (last->edges[i].vertex == at)
                reach(network, at, last->edges[i].link, goal, rate);
        for (int i = 0; i < vertex->edge_count &&
                        is_switch(network, vertex->edges[i].vertex);
             i++)
            if (reach(network, at, vertex->edges[i].link,
                      vertex->edges[i].vertex, rate))
                network->queue[count++] = vertex->edges[i].vertex;
    }
}

static bool lay(struct network *network, struct path *path, int64_t rate)
{
    int at = path->ends[1];

    if (!has_room(network, path->ends[0]))
        return false;
    search(network, path->ends[0], at, rate);
    if (network->vertices[at].search != network->searches)
        return false;
    path->hops = network->vertices[at].hops;
    for (int i = path->hops; i-- > 0;) {
        path->links[i] = network->vertices[at].link;
        at = other_end(network->topo, path->links[i], at);
    }
    network_take(network, path, rate, 1);
    return true;
}

const struct path *network_route(struct network *network, struct path *paths,
                                 int count, int64_t rate)
{
    int order[SHAPE_LINKS_MAX] = {};

    for (int i = 0; i < count; i++)
        order[i] = i;
    for (int try = 1;; try++) {
        int laid = 0;

        while (laid < count && lay(network, &paths[order[laid]], rate))
            laid++;
        if (laid == count)
            return nullptr;
        for (int i = 0; i < laid; i++)
            network_take(network, &paths[order[i]], rate, -1);
        const int failed = order[laid];
        if (laid == 0 || try == TRIES)
            return &paths[failed];
        memmove(order + 1, order, laid * sizeof(*order));
        order[0] = failed;
    }
}

/* How many circuits of the rate the link could ever carry. */
static int64_t capacity(const struct network *network, int link, int64_t rate)
{
    return network->links[link].cable
               ? network->topo->links[link].bandwidth / MAX(rate, 1)
               : 0;
}

/* A node with several switches may join them here, though it would not forward.
 * So the count is never too low. */
static int count_joined(struct network *network, int start, int64_t rate,
                        int circuits)
{
    int count = 0;
    int nodes = 0;

    network->vertices[start].search = network->searches;
    network->queue[count++] = start;
    for (int next = 0; next < count; next++) {
        const struct topo_vertex *vertex =
            &network->topo->vertices[network->queue[next]];
        int64_t total = 0;

        for (int i = 0; i < vertex->edge_count; i++) {
            const struct topo_edge *edge = &vertex->edges[i];
            const int64_t more = capacity(network, edge->link, rate);
            uint64_t *seen = &network->vertices[edge->vertex].search;

            total += more;
            if (more > 0 && *seen != network->searches) {
                *seen = network->searches;
                network->queue[count++] = edge->vertex;
            }
        }
        nodes += vertex->kind == TOPO_NODE && total >= circuits;
    }
    return nodes;
}

int network_most_nodes(struct network *network, int64_t rate, int circuits)
{
    const struct topo *topo = network->topo;
    int most = 0;

    network->searches++;
    for (int i = topo->first_switch; i < topo->first_enclosure; i++)
        if (network->vertices[i].search != network->searches) {
            const int nodes = count_joined(network, i, rate, circuits);

            most = MAX(most, nodes);
        }
    return most;
}
