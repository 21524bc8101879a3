/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A circuit is stored before any element hears of it. Its room and its number
 * are free as soon as it is removed, even if an element is away: a table is the
 * whole truth for an element, and the next user waits for all on its path. */
#include "broker/circuits/circuits.h"

#include "broker/wish.h"
#include "common/circuit.h"
#include "common/layout.h"

static int compare_numbers(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

void circuits_init(struct core *core)
{
    const struct conf *conf = core->conf;
    const struct topo *topo = conf->topo;
    bool driven = false;

    for (size_t i = 0; i < conf->bridge_count; i++)
        driven = driven || conf->bridges[i].driver != CONF_DRIVER_NONE;
    if (!driven)
        return;
    struct circuits *all = core->circuits = g_new(struct circuits, 1);
    *all = (struct circuits){
        .network = network_new(conf),
        .idle = network_new(conf),
        .elements = g_new0(struct element, topo->vertex_count),
        .faults = g_malloc0_n(topo->link_count, sizeof(*all->faults)),
        .by_number = g_tree_new(compare_numbers),
    };
    for (int i = 0; i < topo->vertex_count; i++) {
        const struct topo_vertex *vertex = &topo->vertices[i];
        struct element *element = &all->elements[i];

        *element = (struct element){.task.kind = TASK_ELEMENT, .vertex = i};
        for (int j = 0; j < vertex->edge_count && !element->circuits; j++)
            if (all->network->links[vertex->edges[j].link].cable)
                element->circuits = g_ptr_array_new();
        all->network->vertices[i].down = true;
        all->idle->vertices[i].down = !element->circuits;
    }
}

void circuits_clear(struct core *core)
{
    struct circuits *all = core->circuits;

    if (!all)
        return;
    for (int i = 0; i < core->conf->topo->vertex_count; i++) {
        g_clear_pointer(&all->elements[i].circuits, g_ptr_array_unref);
        g_free(all->elements[i].problem);
    }
    for (int i = 0; i < 2 * core->conf->topo->link_count; i++)
        g_free(all->faults[i / 2][i % 2]);
    network_free(all->network);
    network_free(all->idle);
    g_tree_unref(all->by_number);
    g_free(all->faults);
    g_free(all->elements);
    g_clear_pointer(&core->circuits, g_free);
}

int circuits_most(const struct core *core)
{
    return (int)MIN(core->conf->broker.circuit_addresses / 2, CIRCUITS_MAX);
}

struct plan *plan_new(int64_t rate)
{
    struct plan *plan = g_rc_box_new0(struct plan);

    plan->rate = rate;
    plan->circuits = g_ptr_array_new_with_free_func(g_free);
    return plan;
}

static void plan_clear(void *plan)
{
    g_ptr_array_unref(((struct plan *)plan)->circuits);
}

/* Numbers go round, so an address that a job has left rests for long. */
static int free_number(const struct core *core)
{
    struct circuits *all = core->circuits;
    int number = all->next_number % circuits_most(core);

    while (g_tree_lookup(all->by_number, &number))
        number = (number + 1) % circuits_most(core);
    return number;
}

void plan_add(struct core *core, struct plan *plan, int number,
              const int devices[2], const struct path *path)
{
    struct circuit *circuit = g_new(struct circuit, 1);

    *circuit = (struct circuit){plan,
                                number < 0 ? free_number(core) : number,
                                {devices[0], devices[1]},
                                *path};
    core->circuits->next_number = circuit->number + 1;
    g_tree_insert(core->circuits->by_number, &circuit->number, circuit);
    g_ptr_array_add(plan->circuits, circuit);
}

/* Adds the circuit to its elements' tables, and to the load that placement
 * avoids, or removes it from them. */
static void enter(struct core *core, struct circuit *circuit, bool present)
{
    int vertices[TOPO_HOPS_MAX + 1];

    path_vertices(core->conf->topo, &circuit->path, vertices);
    for (int i = 0; i <= circuit->path.hops; i++) {
        struct element *element = &core->circuits->elements[vertices[i]];

        if (present)
            g_ptr_array_add(element->circuits, circuit);
        else
            g_ptr_array_remove_fast(element->circuits, circuit);
        element->stale = true;
        task_wake(core, &element->task);
    }
    for (int i = 0; i < circuit->path.hops; i++)
        core->layout->load[circuit->path.links[i]] +=
            present ? circuit->plan->rate : -circuit->plan->rate;
}

/* Such as "n1/eth1 sw1/p3 n2": each vertex, and the interface to the next. */
static char *write_path(const struct core *core, const struct path *path)
{
    const struct topo *topo = core->conf->topo;
    GString *text = g_string_new(nullptr);
    int vertices[TOPO_HOPS_MAX + 1];

    path_vertices(topo, path, vertices);
    for (int i = 0; i < path->hops; i++)
        g_string_append_printf(text, "%s/%s ", topo->vertices[vertices[i]].name,
                               element_port(core, vertices[i], path->links[i]));
    g_string_append(text, topo->vertices[path->ends[1]].name);
    return g_string_free(text, false);
}

static void forget(struct core *core, json_int_t number)
{
    persist_row(core, STORE_CIRCUIT, true,
                json_pack("{s:I}", "number", number));
}

void plan_start(struct core *core, struct plan *plan, struct run *run)
{
    circuits_end(core, run);
    run->plan = g_rc_box_acquire(plan);
    plan->run = run;
    plan->serial = core->serial;
    FOR_EACH (struct circuit, circuit, plan->circuits) {
        g_autofree char *path = write_path(core, &circuit->path);

        persist_row(core, STORE_CIRCUIT, false,
                    json_pack("{s:i, s:s, s:I, s:i, s:i, s:s}", "number",
                              circuit->number, "run", run->name, "rate",
                              (json_int_t)plan->rate, "first_device",
                              circuit->devices[0], "second_device",
                              circuit->devices[1], "path", path));
        enter(core, circuit, true);
    }
}

void plan_drop(struct core *core, struct plan *plan)
{
    FOR_EACH (struct circuit, circuit, plan->circuits) {
        if (plan->run) {
            forget(core, circuit->number);
            enter(core, circuit, false);
        }
        network_take(core->circuits->network, &circuit->path, plan->rate, -1);
        g_tree_remove(core->circuits->by_number, &circuit->number);
    }
    if (plan->circuits->len > 0)
        offers_wake(core);
    g_ptr_array_set_size(plan->circuits, 0);
    if (plan->run) {
        plan->run->plan = nullptr;
        plan->run = nullptr;
        g_rc_box_release(plan);
    }
    g_rc_box_release_full(plan, plan_clear);
}

void circuits_end(struct core *core, struct run *run)
{
    if (run->plan)
        plan_drop(core, g_rc_box_acquire(run->plan));
}

/* Follows the cable at the port, from the path's last vertex. */
static bool extend(const struct core *core, struct path *path, const char *port)
{
    const int at = path->ends[1];
    const struct topo_vertex *vertex = &core->conf->topo->vertices[at];

    for (int i = 0; path->hops < TOPO_HOPS_MAX && i < vertex->edge_count; i++) {
        const struct topo_edge *edge = &vertex->edges[i];

        if (core->circuits->network->links[edge->link].cable &&
            strcmp(element_port(core, at, edge->link), port) == 0) {
            path->links[path->hops++] = edge->link;
            path->ends[1] = edge->vertex;
            return true;
        }
    }
    return false;
}

static bool read_path(const struct core *core, const char *text,
                      struct path *path)
{
    g_auto(GStrv) words = g_strsplit_set(text ? text : "", " /", -1);
    const struct element *first = element_find(core, words[0]);

    if (!first || first->vertex >= core->conf->topo->first_switch)
        return false;
    *path = (struct path){.ends = {first->vertex, first->vertex}};
    for (char **word = words + 1; *word; word += 2)
        if (!word[1] || !extend(core, path, word[0]) ||
            topo_find(core->conf->topo, word[1]) != path->ends[1])
            return false;
    return path->ends[1] < core->conf->topo->first_switch;
}

/* A run that had no grant is not known yet, and will be planned afresh. */
void circuits_restore(struct core *core, const json_t *row)
{
    const char *name = text_of(row, "run");
    struct run *run = name ? g_hash_table_lookup(core->runs, name) : nullptr;
    const json_int_t number = number_of(row, "number");
    const int devices[] = {(int)number_of(row, "first_device"),
                           (int)number_of(row, "second_device")};
    struct path path;

    if (!run || number < 0 || number >= circuits_most(core) ||
        !read_path(core, text_of(row, "path"), &path)) {
        forget(core, number);
        if (run)
            run_fail(core, run, "%s no longer allows its circuit by %s",
                     core->conf->path, text_of(row, "path"));
        return;
    }
    if (!run->plan) {
        run->plan = plan_new(number_of(row, "rate"));
        run->plan->run = run;
    }
    struct plan *plan = run->plan;
    network_take(core->circuits->network, &path, plan->rate, 1);
    plan_add(core, plan, (int)number, devices, &path);
    enter(core, plan->circuits->pdata[plan->circuits->len - 1], true);
}

void circuits_confirm(struct core *core, struct run *run, const json_t *grant)
{
    if (!run->plan && json_array_size(json_object_get(grant, "circuits")) > 0)
        run_fail(core, run, "the broker's store has lost its circuits");
}
