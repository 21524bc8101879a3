/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Circuits as jobs and `hotgres` see them. A user learns nothing of a job that
 * Slurm would hide, but sees how full the cables are. */
#include <arpa/inet.h>

#include "broker/circuits/circuits.h"
#include "common/circuit.h"

json_t *circuit_address(const struct core *core, const struct circuit *circuit,
                        int end)
{
    const struct in_addr address = {
        htonl(core->conf->broker.circuit_base + 2 * circuit->number + end)};
    char text[INET_ADDRSTRLEN];

    return json_string(inet_ntop(AF_INET, &address, text, sizeof(text)));
}

static json_t *port_name(const struct circuit *circuit, int end)
{
    return json_sprintf(CIRCUIT_PORT_FORMAT, circuit->number, 'a' + end);
}

static const char *name_of(const struct core *core, int vertex)
{
    return core->conf->topo->vertices[vertex].name;
}

json_t *circuits_map(const struct core *core, const struct hold *hold)
{
    const struct plan *plan = hold->run->plan;
    json_t *list = plan ? json_array() : nullptr;

    for (guint i = 0; plan && i < 2 * plan->circuits->len; i++) {
        const struct circuit *circuit = plan->circuits->pdata[i / 2];
        const int end = (int)(i % 2);

        if (&core->nodes[circuit->path.ends[end]] != hold->node)
            continue;
        json_array_append_new(
            list,
            json_pack("{s:o, s:o, s:i, s:i, s:s, s:o, s:I}", "port",
                      port_name(circuit, end), "address",
                      circuit_address(core, circuit, end), "index",
                      circuit->devices[end], "peer_index",
                      circuit->devices[1 - end], "peer_node",
                      name_of(core, circuit->path.ends[1 - end]),
                      "peer_address", circuit_address(core, circuit, 1 - end),
                      "rate", (json_int_t)plan->rate));
    }
    return list;
}

static json_t *circuit_record(const struct core *core,
                              const struct circuit *circuit)
{
    const struct plan *plan = circuit->plan;
    json_t *path = json_array();
    bool up = true;
    int vertices[TOPO_HOPS_MAX + 1];

    path_vertices(core->conf->topo, &circuit->path, vertices);
    for (int i = 0; i <= circuit->path.hops; i++) {
        json_array_append_new(path, json_string(name_of(core, vertices[i])));
        up = up && core->circuits->elements[vertices[i]].done > plan->serial;
    }
    return json_pack("{s:i, s:I, s:[ii], s:[oo], s:[oo], s:o, s:I, s:b}",
                     "number", circuit->number, "job", plan->run->job,
                     "indices", circuit->devices[0], circuit->devices[1],
                     "ports", port_name(circuit, 0), port_name(circuit, 1),
                     "addresses", circuit_address(core, circuit, 0),
                     circuit_address(core, circuit, 1), "path", path, "rate",
                     (json_int_t)plan->rate, "programmed", up);
}

static json_t *cable_problem(const struct core *core, int link)
{
    const struct topo_link *cable = &core->conf->topo->links[link];

    for (int side = 0; side < 2; side++) {
        const struct element *element =
            &core->circuits->elements[cable->ends[side]];
        const char *name = name_of(core, element->vertex);
        const char *fault = core->circuits->faults[link][side];

        if (!element->peer)
            return json_sprintf("the agent of %s is not connected", name);
        if (element->problem)
            return json_sprintf("%s: %s", name, element->problem);
        if (fault)
            return json_sprintf("%s/%s: %s", name, cable->ports[side], fault);
        if (!element->done)
            return json_sprintf("%s has not been programmed", name);
    }
    return json_null();
}

static json_t *cable_record(const struct core *core, int link)
{
    const struct topo_link *cable = &core->conf->topo->links[link];
    const struct link_use *use = &core->circuits->network->links[link];

    return json_pack(
        "{s:[oo], s:I, s:I, s:i, s:o}", "ends",
        json_sprintf("%s/%s", name_of(core, cable->ends[0]), cable->ports[0]),
        json_sprintf("%s/%s", name_of(core, cable->ends[1]), cable->ports[1]),
        "bandwidth", (json_int_t)cable->bandwidth, "reserved",
        (json_int_t)use->reserved, "circuits", use->circuits, "problem",
        cable_problem(core, link));
}

json_t *circuits_list(struct core *core, struct peer *peer, json_int_t job)
{
    json_t *records = json_array();

    for (GTreeNode *node = core->circuits
                               ? g_tree_node_first(core->circuits->by_number)
                               : nullptr;
         node; node = g_tree_node_next(node)) {
        const struct circuit *circuit = g_tree_node_value(node);
        const struct run *run = circuit->plan->run;

        if (run && (!job || run->job == job) &&
            privacy_allows(core, peer, SECRET_JOBS, run->uid))
            json_array_append_new(records, circuit_record(core, circuit));
    }
    return records;
}

json_t *circuits_list_cables(const struct core *core)
{
    json_t *records = json_array();

    for (int i = 0; core->circuits && i < core->conf->topo->link_count; i++)
        if (core->circuits->network->links[i].cable)
            json_array_append_new(records, cable_record(core, i));
    return records;
}
