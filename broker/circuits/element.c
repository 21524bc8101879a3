/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeps each node and switch programmed. Its agent gets the whole table on each
 * connection and after each change, with one unanswered at a time. New circuits
 * avoid an element until it has applied one, and cables that it finds dead. */
#include "broker/circuits/circuits.h"

#include "broker/wish.h"

enum {
    RETRY_PAUSE = 5 * SECOND
};

static const struct topo_vertex *vertex_of(const struct core *core,
                                           const struct element *element)
{
    return &core->conf->topo->vertices[element->vertex];
}

static int side_of(const struct core *core, int vertex, int link)
{
    return core->conf->topo->links[link].ends[0] != vertex;
}

const char *element_port(const struct core *core, int vertex, int link)
{
    return core->conf->topo->links[link].ports[side_of(core, vertex, link)];
}

struct element *element_find(const struct core *core, const char *name)
{
    const int vertex = core->circuits ? topo_find(core->conf->topo, name) : -1;

    return vertex >= 0 && core->circuits->elements[vertex].circuits
               ? &core->circuits->elements[vertex]
               : nullptr;
}

void element_join(struct core *core, struct element *element, struct peer *peer)
{
    if (!element)
        return;
    element->peer = peer;
    element->stale = true;
    peer->element = element;
    task_wake(core, &element->task);
}

void element_leave(struct core *core, struct element *element)
{
    if (!element)
        return;
    element->peer = nullptr;
    element->sent = element->done = element->retry = 0;
    text_set(&element->problem, nullptr);
    core->circuits->network->vertices[element->vertex].down = true;
}

static json_t *table_entry(const struct core *core, int vertex,
                           const struct circuit *circuit)
{
    const struct path *path = &circuit->path;
    int vertices[TOPO_HOPS_MAX + 1];
    int at = 0;

    path_vertices(core->conf->topo, path, vertices);
    while (at < path->hops && vertices[at] != vertex)
        at++;
    return json_pack(
        "{s:i, s:I, s:I, s:o, s:[s?s?]}", "number", circuit->number, "rate",
        (json_int_t)circuit->plan->rate, "uid", circuit->plan->run->uid,
        "address", circuit_address(core, circuit, 0), "toward",
        at > 0 ? element_port(core, vertex, path->links[at - 1]) : nullptr,
        at < path->hops ? element_port(core, vertex, path->links[at])
                        : nullptr);
}

static void send_table(struct core *core, struct element *element)
{
    const struct topo_vertex *vertex = vertex_of(core, element);
    json_t *cables = json_object();
    json_t *circuits = json_array();

    for (int i = 0; i < vertex->edge_count; i++) {
        const int link = vertex->edges[i].link;

        if (core->circuits->network->links[link].cable)
            json_object_set_new(
                cables, element_port(core, element->vertex, link),
                json_integer(core->conf->topo->links[link].bandwidth));
    }
    FOR_EACH (struct circuit, circuit, element->circuits)
        json_array_append_new(circuits,
                              table_entry(core, element->vertex, circuit));
    element->stale = false;
    element->sent = ++core->serial;
    peer_send(core, element->peer,
              json_pack("{s:s, s:I, s:o, s:o}", "op", "circuits", "serial",
                        (json_int_t)element->sent, "cables", cables, "circuits",
                        circuits));
}

void element_step(struct core *core, struct element *element)
{
    if (element->peer && !element->sent &&
        (element->stale ||
         (element->retry && task_due(core, &element->task, element->retry))))
        send_table(core, element);
}

/* Returns whether any cable is dead. */
static bool note_faults(struct core *core, const struct element *element,
                        const json_t *faults)
{
    const struct topo_vertex *vertex = vertex_of(core, element);
    bool any = false;

    for (int i = 0; i < vertex->edge_count; i++) {
        const int link = vertex->edges[i].link;
        const int side = side_of(core, element->vertex, link);
        struct link_use *use = &core->circuits->network->links[link];
        const char *port = element_port(core, element->vertex, link);
        const char *fault = use->cable ? text_of(faults, port) : nullptr;

        use->down[side] = fault;
        any = any || fault;
        if (!text_set(&core->circuits->faults[link][side], fault))
            continue;
        g_message("%s/%s takes %s%s", vertex->name, port,
                  fault ? "no circuits: " : "circuits again",
                  fault ? core->circuits->faults[link][side] : "");
        offers_wake(core);
    }
    return any;
}

/* A run that has been granted goes on, as it would over any broken cable. */
static void judge(struct core *core, const struct element *element,
                  const struct circuit *circuit, int64_t serial)
{
    struct run *run = circuit->plan->run;

    if (circuit->plan->serial >= serial || !run_awaits_grant(run))
        return;
    task_wake(core, &run->task);
    if (element->problem)
        run_fail(core, run, "%s cannot be programmed: %s",
                 vertex_of(core, element)->name, element->problem);
    for (int i = 0; i < circuit->path.hops; i++) {
        const int link = circuit->path.links[i];
        const int side = side_of(core, element->vertex, link);
        const char *fault = core->circuits->faults[link][side];

        if (fault &&
            core->conf->topo->links[link].ends[side] == element->vertex)
            run_fail(core, run, "its circuit cannot take %s/%s: %s",
                     vertex_of(core, element)->name,
                     element_port(core, element->vertex, link), fault);
    }
}

bool element_programmed(struct core *core, struct peer *peer, json_t *message,
                        struct err *err)
{
    struct element *element = peer->element;
    const char *failure = text_of(message, "failure");
    json_int_t serial = 0;
    json_t *faults = nullptr;

    if (!peer_unpack(message, err, "{s:I, s:o}", "serial", &serial, "faults",
                     &faults))
        return false;
    /* It may answer for a table of an earlier connection. */
    if (!element || !element->sent || serial != element->sent)
        return true;
    bool *down = &core->circuits->network->vertices[element->vertex].down;
    if (text_set(&element->problem, failure) && failure)
        g_warning("%s cannot be programmed: %s", vertex_of(core, element)->name,
                  element->problem);
    if (*down && !failure)
        offers_wake(core);
    *down = failure;
    const bool ailing = note_faults(core, element, faults) || failure;
    element->retry = ailing ? core->now + RETRY_PAUSE : 0;
    element->done = failure ? 0 : serial;
    element->sent = 0;
    FOR_EACH (struct circuit, circuit, element->circuits)
        judge(core, element, circuit, serial);
    task_wake(core, &element->task);
    return true;
}

const char *plan_obstacle(const struct core *core, const struct plan *plan)
{
    int vertices[TOPO_HOPS_MAX + 1];

    FOR_EACH (struct circuit, circuit, plan->circuits) {
        path_vertices(core->conf->topo, &circuit->path, vertices);
        for (int i = 0; i <= circuit->path.hops; i++) {
            const struct element *element =
                &core->circuits->elements[vertices[i]];

            if (element->done > plan->serial)
                continue;
            g_autofree char *text = g_strdup_printf(
                element->peer ? "%s has not been programmed"
                              : "the agent of %s is not connected",
                vertex_of(core, element)->name);
            return g_intern_string(text);
        }
    }
    return nullptr;
}

const struct handler switch_handlers[] = {
    {"programmed", element_programmed},
    {nullptr, nullptr},
};
