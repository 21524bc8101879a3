/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An index of a box or a group stays valid for the layout's life, and no two
 * groups have one name. */
#include "common/layout.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum {
    LOAD_MAX = 10000, /* times full; it keeps a cost within an int */
};

/* The best way from a switch or an enclosure to the surveyed node. */
struct layout_step {
    unsigned survey;
    int hops, cost;
    struct topo_edge up;
};

/* Makes room for one more item. */
static bool grow(void *array, int count, size_t size)
{
    void **items = array;
    void *grown = (count & (count - 1)) == 0
                      ? reallocarray(*items, 2 * (size_t)count + 1, size)
                      : *items;

    if (grown)
        *items = grown;
    return grown != nullptr;
}

static int add_group(struct layout *layout, const char *name,
                     enum conf_peer kind)
{
    char *copy = strdup(name);

    if (!copy ||
        !grow(&layout->groups, layout->group_count, sizeof(*layout->groups))) {
        free(copy);
        return -1;
    }
    layout->groups[layout->group_count] =
        (struct layout_group){.name = copy, .kind = kind};
    return layout->group_count++;
}

/* A box that no [peers] section has is a group of its own. */
static int add_box(struct layout *layout, const char *name, int vertex,
                   enum conf_peer kind)
{
    const int given =
        vertex < 0 ? -1 : layout->conf->topo->vertices[vertex].group;
    const int group = given < 0 ? add_group(layout, name, kind) : given;
    char *copy = strdup(name);

    if (!copy || group < 0 ||
        !grow(&layout->boxes, layout->box_count, sizeof(*layout->boxes))) {
        free(copy);
        return -1;
    }
    layout->boxes[layout->box_count] =
        (struct layout_box){.name = copy, .vertex = vertex, .group = group};
    return layout->box_count++;
}

struct layout *layout_new(const struct conf *conf)
{
    const struct topo *topo = conf->topo;
    struct layout *layout = malloc(sizeof(*layout));

    if (!layout)
        return nullptr;
    *layout = (struct layout){
        .conf = conf,
        .load = calloc(conf->link_count + 1, sizeof(*layout->load)),
        .found = json_object(),
        .node = -1,
        .steps = calloc(topo->vertex_count + 1, sizeof(*layout->steps)),
        .queue = calloc(conf->bridge_count + 1, sizeof(*layout->queue)),
    };
    bool ok = layout->load && layout->found && layout->steps && layout->queue;
    for (size_t i = 0; ok && i < conf->group_count; i++)
        ok = add_group(layout, conf->groups[i].section.name,
                       conf->groups[i].kind) >= 0;
    for (size_t i = 0; ok && i < conf->enclosure_count; i++)
        ok = add_box(layout, conf->enclosures[i].section.name,
                     topo->first_enclosure + (int)i,
                     conf->enclosures[i].peer) >= 0;
    if (ok)
        return layout;
    layout_free(layout);
    return nullptr;
}

void layout_free(struct layout *layout)
{
    if (!layout)
        return;
    for (int i = 0; i < layout->box_count; i++)
        free(layout->boxes[i].name);
    for (int i = 0; i < layout->group_count; i++)
        free(layout->groups[i].name);
    free(layout->boxes);
    free(layout->groups);
    free(layout->load);
    free(layout->steps);
    free(layout->queue);
    json_decref(layout->found);
    free(layout);
}

static int discover(struct layout *layout, const char *key, const char *name)
{
    const json_t *known = json_object_get(layout->found, key);

    if (known)
        return (int)json_integer_value(known);
    const int box = add_box(layout, name, -1, CONF_PEER_SWITCH);
    if (box >= 0)
        json_object_set_new_nocheck(layout->found, key, json_integer(box));
    return box;
}

/* Two fabrics, or a fabric and the configuration, may use one name. */
static bool is_ambiguous(const struct conf *conf, const char *name)
{
    return conf->fabric_count > 1 || topo_find(conf->topo, name) >= 0 ||
           topo_find_group(conf->topo, name) >= 0;
}

static int find_box(struct layout *layout, const struct layout_clues *clues)
{
    const struct topo *topo = layout->conf->topo;
    int vertex = topo_enclosure_of(topo, clues->name);
    char full[512];

    if (vertex < 0)
        vertex = topo_enclosure_of(topo, clues->id);
    if (vertex >= 0 || !clues->enclosure)
        return vertex < 0 ? -1 : vertex - topo->first_enclosure;
    snprintf(full, sizeof(full), "%s/%s", clues->fabric, clues->enclosure);
    if ((vertex = topo_enclosure_by_id(topo, full)) >= 0 ||
        (vertex = topo_enclosure_by_id(topo, clues->enclosure)) >= 0)
        return vertex - topo->first_enclosure;
    return discover(
        layout, full,
        is_ambiguous(layout->conf, clues->enclosure) ? full : clues->enclosure);
}

struct spot layout_locate(struct layout *layout,
                          const struct layout_clues *clues)
{
    const struct topo *topo = layout->conf->topo;
    struct spot spot = {find_box(layout, clues),
                        topo_group_of(topo, clues->name)};

    if (spot.group < 0)
        spot.group = topo_group_of(topo, clues->id);
    if (spot.group < 0 && spot.box >= 0)
        spot.group = layout->boxes[spot.box].group;
    if (spot.group >= 0 && layout->groups[spot.group].kind == CONF_PEER_NONE)
        spot.group = -1;
    return spot;
}

static int64_t share_of(const struct topo_link *link)
{
    return link->bandwidth < LAYOUT_DEVICE_RATE ? link->bandwidth
                                                : LAYOUT_DEVICE_RATE;
}

/* Takes the way up through the edge, if that is better than the step's. */
static void improve(const struct layout *layout, struct layout_step *step,
                    struct topo_edge up)
{
    const struct layout_step *next = &layout->steps[up.vertex];
    const struct topo_link *link = &layout->conf->topo->links[up.link];
    const bool first = step->survey != layout->survey;

    if (next->survey != layout->survey || next->hops == TOPO_HOPS_MAX ||
        (!first && next->hops >= step->hops))
        return;
    const double full = (double)(layout->load[up.link] + share_of(link)) /
                        (double)link->bandwidth;
    const int cost = next->cost + LAYOUT_HOP +
                     (int)(LAYOUT_LOAD * (full < LOAD_MAX ? full : LOAD_MAX));
    if (first || next->hops + 1 < step->hops || cost < step->cost)
        *step = (struct layout_step){layout->survey, next->hops + 1, cost, up};
}

void layout_survey(struct layout *layout, int node)
{
    const struct topo *topo = layout->conf->topo;
    int queued = 0;

    layout->node = layout->queue[queued++] = node;
    layout->steps[node] = (struct layout_step){.survey = ++layout->survey};
    for (int i = 0; i < queued; i++) {
        const struct topo_vertex *from = &topo->vertices[layout->queue[i]];

        for (const struct topo_edge *edge = from->edges;
             edge < from->edges + from->edge_count &&
             topo->vertices[edge->vertex].kind == TOPO_SWITCH;
             edge++) {
            struct layout_step *step = &layout->steps[edge->vertex];
            const unsigned before = step->survey;

            improve(layout, step,
                    (struct topo_edge){edge->link, layout->queue[i]});
            if (step->survey != before)
                layout->queue[queued++] = edge->vertex;
        }
    }
}

/* Its `hops` are 0 if there is no way. */
static struct layout_step first_step(const struct layout *layout, int box)
{
    const int vertex = box < 0 ? -1 : layout->boxes[box].vertex;
    struct layout_step step = {.survey = layout->survey - 1,
                               .cost = LAYOUT_UNKNOWN};

    if (vertex < 0)
        return step;
    const struct topo_vertex *from = &layout->conf->topo->vertices[vertex];
    for (int i = 0; i < from->edge_count; i++)
        improve(layout, &step, from->edges[i]);
    return step;
}

int layout_cost(struct layout *layout, int box)
{
    if (box < 0)
        return LAYOUT_UNKNOWN;
    struct layout_box *known = &layout->boxes[box];
    if (known->survey != layout->survey)
        known->cost = first_step(layout, box).cost;
    known->survey = layout->survey;
    return known->cost;
}

void layout_route(struct layout *layout, int node, int box,
                  struct layout_route *route)
{
    route->count = 0;
    if (box < 0 || layout->boxes[box].vertex < 0)
        return;
    if (layout->node != node)
        layout_survey(layout, node);
    for (struct layout_step step = first_step(layout, box); step.hops > 0;
         step = layout->steps[step.up.vertex])
        route->links[route->count++] = step.up.link;
}

void layout_use(struct layout *layout, const struct layout_route *route,
                int devices)
{
    for (int i = 0; i < route->count; i++)
        layout->load[route->links[i]] +=
            devices * share_of(&layout->conf->topo->links[route->links[i]]);
}
