/* SPDX-License-Identifier: GPL-2.0-or-later */
/* --fabric-topology and --fabric-bandwidth. A job is refused only for what no
 * choice of nodes could give it, and starts only with all of its circuits. */
#include "broker/wish.h"

#include "broker/circuits/circuits.h"
#include "common/circuit.h"
#include "common/rate.h"
#include "common/shape.h"

struct request {
    struct shape shape;
    int64_t rate;
};

static const char *text_for(const struct wishes *wishes, enum wish wish)
{
    return text_of(wishes->texts, wish_options[wish].name);
}

static bool parse_bandwidth(struct core *core, const char *text,
                            const struct wishes *wishes, void **,
                            struct err *err)
{
    int64_t rate = 0;

    if (!rate_parse(text, &rate, err))
        return false;
    if (!text_for(wishes, WISH_TOPOLOGY))
        return err_set(err, "it is the rate of each circuit, so it needs --%s",
                       wish_options[WISH_TOPOLOGY].name);
    return !core->circuits ||
           network_most_nodes(core->circuits->idle, rate, 1) > 0 ||
           err_set(err, "no node has a cable that carries %s",
                   rate_format(rate).text);
}

static bool parse_topology(struct core *core, const char *text,
                           const struct wishes *wishes, void **value,
                           struct err *err)
{
    const char *bandwidth = text_for(wishes, WISH_BANDWIDTH);
    struct request request = {};
    struct err ignored; /* the other wish tells of it */

    if (!shape_parse(text, &request.shape, err))
        return false;
    if (!core->circuits)
        return err_set(err, "there are no circuits here: no [switch] section "
                            "of hotgres.conf has a driver");
    if (bandwidth)
        rate_parse(bandwidth, &request.rate, &ignored);
    *value = g_memdup2(&request, sizeof(request));
    return true;
}

static bool check_cables(struct core *core, int64_t rate, int nodes,
                         int circuits, struct err *err)
{
    const int most = network_most_nodes(core->circuits->idle, rate, circuits);

    if (most >= nodes)
        return true;
    if (!rate)
        return err_set(err, "cables join at most %d nodes, and the job has %d",
                       most, nodes);
    if (most == 0)
        return err_set(err,
                       "a node would need cables for %d x %s, and none has",
                       circuits, rate_format(rate).text);
    return err_set(err,
                   "%d of the job's nodes would each need cables for %d x %s, "
                   "and the fabric joins %d such nodes",
                   nodes, circuits, rate_format(rate).text, most);
}

/* However the devices are spread, a node's circuits to other nodes are no fewer
 * than the least that any device has. A file's graph may fall apart sooner. */
static bool check_links(struct core *core, const struct request *request,
                        const struct wish_size *size, struct err *err)
{
    struct shape_link links[SHAPE_LINKS_MAX];
    const int count = shape_links(&request->shape, size->devices, links);
    const int64_t room =
        MIN((int64_t)MAX(size->nodes, 1) * CIRCUITS_PER_NODE_MAX,
            circuits_most(core));
    int degrees[SHAPE_DEVICES_MAX] = {};
    int least = INT_MAX;
    int most = 0;

    if (count > room)
        return err_set(err, "it has %d links, and there is room for %d", count,
                       (int)room);
    if (size->nodes < 2)
        return true;
    for (int i = 0; i < count; i++) {
        degrees[links[i].a]++;
        degrees[links[i].b]++;
    }
    for (int i = 0; i < size->devices; i++) {
        least = MIN(least, degrees[i]);
        most = MAX(most, degrees[i]);
    }
    if (request->shape.kind == SHAPE_FULL)
        most = size->node_devices * (size->devices - size->node_devices);
    else if (size->nodes < size->devices)
        most = 0;
    return check_cables(core, request->rate, 1, most, err) &&
           (request->shape.kind == SHAPE_FILE ||
            check_cables(core, request->rate, size->nodes, least, err));
}

static bool check(struct core *core, const struct wishes *wishes,
                  const struct wish_size *size, struct err *err)
{
    const struct request *request = wishes->values[WISH_TOPOLOGY];
    const int fixed = request->shape.devices;

    if (!size->exact && size->devices <= (fixed ? fixed : 2))
        return true;
    return shape_fits(&request->shape, size->devices, err) &&
           (!size->exact || check_links(core, request, size, err));
}

/* Says whether waiting can help. */
static bool explain(struct core *core, const struct path *failed,
                    struct path *paths, int count, int64_t rate,
                    struct err *err)
{
    struct network *idle = core->circuits->idle;
    const struct path *never = network_route(idle, paths, count, rate);
    const int *ends = never ? never->ends : failed->ends;

    for (int i = 0; !never && i < count; i++)
        network_take(idle, &paths[i], rate, -1);
    return err_set(err, "no path from %s to %s %shas room for %s%s",
                   core->nodes[ends[0]].name, core->nodes[ends[1]].name,
                   never ? "" : "is up and ",
                   rate ? rate_format(rate).text : "a circuit",
                   never ? " beside the job's other circuits, even without "
                           "other jobs"
                         : "");
}

static bool reserve(struct core *core, void *value, const struct choice *choice,
                    void **held, struct err *err)
{
    const struct request *request = value;
    const int devices = (int)choice->pick_count;

    if (!shape_fits(&request->shape, devices, err))
        return false;
    struct shape_link links[SHAPE_LINKS_MAX];
    const int count = shape_links(&request->shape, devices, links);
    if (g_tree_nnodes(core->circuits->by_number) + count > circuits_most(core))
        return err_set(err, "circuit_network has no addresses left");
    g_autoptr(GArray) array = g_array_new(FALSE, TRUE, sizeof(struct path));
    struct path *paths = (void *)g_array_set_size(array, count)->data;
    for (int i = 0; i < count; i++) {
        paths[i].ends[0] =
            (int)(choice->picks[links[i].a].host->node - core->nodes);
        paths[i].ends[1] =
            (int)(choice->picks[links[i].b].host->node - core->nodes);
    }
    const struct path *failed =
        network_route(core->circuits->network, paths, count, request->rate);
    if (failed)
        return explain(core, failed, paths, count, request->rate, err);
    *held = plan_new(request->rate);
    for (int i = 0; i < count; i++)
        plan_add(core, *held, -1, (const int[]){links[i].a, links[i].b},
                 &paths[i]);
    return true;
}

static void release(struct core *core, void *held)
{
    plan_drop(core, held);
}

static const char *obstacle(struct core *core, struct run *run, void *held)
{
    struct plan *plan = held;

    if (plan->circuits->len == 0)
        return "its circuits have been removed";
    if (!plan->run)
        plan_start(core, plan, run);
    return plan_obstacle(core, plan);
}

const struct wish_kind wish_topology = {
    .parse = parse_topology,
    .free = g_free,
    .check = check,
    .reserve = reserve,
    .release = release,
    .obstacle = obstacle,
};

const struct wish_kind wish_bandwidth = {.parse = parse_bandwidth};
