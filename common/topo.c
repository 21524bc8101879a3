/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Builds the graph from [switch], [enclosure], [peers] and [links] sections.
 * Nodes, switches and enclosures share one space of names, and a device is in
 * one enclosure and one [peers] section at most. */
#include "common/topo.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/circuit.h"
#include "common/conf_check.h"
#include "common/rate.h"

enum {
    KEY_MAX = 512
};

/* The kinds of name in topo->names. */
enum space {
    SPACE_VERTEX = 'v',
    SPACE_GROUP = 's',
    SPACE_ID = 'i',
    SPACE_BOXED = 'e',
    SPACE_GROUPED = 'g',
    SPACE_PORT = 'p',
};

struct builder {
    struct topo *topo;
    const struct conf *conf;
    struct err *err;
    int line;
};

#define REFUSE(b, ...) conf_refuse((b)->conf, (b)->line, (b)->err, __VA_ARGS__)

static const char *fold(char key[KEY_MAX], enum space space, const char *name)
{
    snprintf(key, KEY_MAX, "%c%s", (char)space, name);
    for (char *c = key; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return key;
}

static int lookup(const struct topo *topo, enum space space, const char *name)
{
    char key[KEY_MAX];
    const json_t *value =
        name ? json_object_get(topo->names, fold(key, space, name)) : nullptr;

    return value ? (int)json_integer_value(value) : -1;
}

int topo_find(const struct topo *topo, const char *name)
{
    return lookup(topo, SPACE_VERTEX, name);
}

int topo_find_group(const struct topo *topo, const char *name)
{
    return lookup(topo, SPACE_GROUP, name);
}

int topo_enclosure_by_id(const struct topo *topo, const char *id)
{
    return lookup(topo, SPACE_ID, id);
}

int topo_enclosure_of(const struct topo *topo, const char *device)
{
    return lookup(topo, SPACE_BOXED, device);
}

int topo_group_of(const struct topo *topo, const char *device)
{
    return lookup(topo, SPACE_GROUPED, device);
}

bool topo_is_cable(const struct conf *conf, const struct topo *topo, int link)
{
    int switches = 0;

    for (int side = 0; side < 2; side++) {
        const struct topo_vertex *end =
            &topo->vertices[topo->links[link].ends[side]];

        if (!topo->links[link].ports[side] || end->kind == TOPO_ENCLOSURE ||
            (end->kind == TOPO_SWITCH &&
             conf->bridges[end->index].driver == CONF_DRIVER_NONE))
            return false;
        switches += end->kind == TOPO_SWITCH;
    }
    return switches > 0;
}

static bool define(struct builder *b, enum space space, const char *name,
                   int value, const char *clash)
{
    char key[KEY_MAX];

    if (lookup(b->topo, space, name) >= 0)
        return REFUSE(b, "%s %s", name, clash);
    return json_object_set_new_nocheck(b->topo->names, fold(key, space, name),
                                       json_integer(value)) == 0 ||
           REFUSE(b, "out of memory");
}

static bool add_vertex(struct builder *b, const char *name, enum topo_kind kind,
                       size_t index)
{
    const int vertex = b->topo->vertex_count++;

    b->topo->vertices[vertex] = (struct topo_vertex){
        .name = name, .kind = kind, .index = (int)index, .group = -1};
    return define(b, SPACE_VERTEX, name, vertex,
                  "is already the name of a node, switch or enclosure");
}

static bool add_enclosure(struct builder *b, size_t index)
{
    const struct conf_enclosure *box = &b->conf->enclosures[index];
    const int vertex = b->topo->vertex_count;

    b->line = box->section.line;
    if (!add_vertex(b, box->section.name, TOPO_ENCLOSURE, index) ||
        !define(b, SPACE_ID, box->id ? box->id : box->section.name, vertex,
                "is already the id of an enclosure"))
        return false;
    for (size_t i = 0; i < box->devices.count; i++)
        if (!define(b, SPACE_BOXED, box->devices.items[i], vertex,
                    "is already in an enclosure"))
            return false;
    return true;
}

static bool add_vertices(struct builder *b)
{
    const struct conf *conf = b->conf;
    bool ok = true;

    for (size_t i = 0; ok && i < conf->node_count; i++)
        ok = add_vertex(b, conf->nodes[i].name, TOPO_NODE, i);
    b->topo->first_switch = b->topo->vertex_count;
    for (size_t i = 0; ok && i < conf->bridge_count; i++) {
        b->line = conf->bridges[i].section.line;
        ok = add_vertex(b, conf->bridges[i].section.name, TOPO_SWITCH, i);
    }
    b->topo->first_enclosure = b->topo->vertex_count;
    for (size_t i = 0; ok && i < conf->enclosure_count; i++)
        ok = add_enclosure(b, i);
    return ok;
}

static bool add_group(struct builder *b, int index)
{
    const struct conf_group *group = &b->conf->groups[index];

    b->line = group->section.line;
    if (group->devices.count + group->enclosures.count == 0)
        return REFUSE(b, "[peers %s] lacks devices or enclosures",
                      group->section.name);
    if (topo_find(b->topo, group->section.name) >= b->topo->first_enclosure)
        return REFUSE(b, "%s is already the name of an enclosure",
                      group->section.name);
    if (!define(b, SPACE_GROUP, group->section.name, index, "is given twice"))
        return false;
    for (size_t i = 0; i < group->devices.count; i++)
        if (!define(b, SPACE_GROUPED, group->devices.items[i], index,
                    "is already in a [peers] section"))
            return false;
    for (size_t i = 0; i < group->enclosures.count; i++) {
        const char *name = group->enclosures.items[i];
        const int vertex = topo_find(b->topo, name);

        if (vertex < b->topo->first_enclosure)
            return REFUSE(b, "there is no [enclosure %s]", name);
        if (b->topo->vertices[vertex].group >= 0)
            return REFUSE(b, "%s is already in a [peers] section", name);
        b->topo->vertices[vertex].group = index;
    }
    return true;
}

/* Reads NAME or NAME/PORT. */
static bool set_end(struct builder *b, struct topo_link *link, int side,
                    char *text)
{
    char *port = strchr(text, '/');

    if (port && !port[1])
        return REFUSE(b, "%s lacks a port after its '/'", text);
    if (port && !define(b, SPACE_PORT, text, 0, "already has a link"))
        return false;
    if (port)
        *port++ = '\0';
    link->ends[side] = topo_find(b->topo, text);
    if (link->ends[side] < 0)
        return REFUSE(b,
                      "%s is not a node of a [hosts] section, a [switch] or an "
                      "[enclosure]",
                      text);
    b->topo->vertices[link->ends[side]].edge_count++;
    return !port || (link->ports[side] = strdup(port)) ||
           REFUSE(b, "out of memory");
}

static bool check_cable(struct builder *b, const struct topo_link *link)
{
    for (int side = 0; side < 2; side++) {
        const struct topo_vertex *end = &b->topo->vertices[link->ends[side]];

        if (!circuit_is_interface(link->ports[side]))
            return REFUSE(b, "%s cannot be the name of a network interface",
                          link->ports[side]);
        if (end->edge_count > CIRCUIT_CABLES_MAX)
            return REFUSE(b, "%s takes circuits and has more than %d links",
                          end->name, CIRCUIT_CABLES_MAX);
    }
    return true;
}

static bool add_link(struct builder *b, const struct conf_link *given)
{
    struct topo_link *link = &b->topo->links[b->topo->link_count++];
    char from[256];
    char to[256];
    char rate[64];
    char extra[2];
    struct err cause;

    b->line = link->line = given->section.line;
    if (sscanf(given->from, "%255s %1s", from, extra) != 1 ||
        sscanf(given->to, "%255s %63s %1s", to, rate, extra) != 2)
        return REFUSE(b, "write a link as NAME[/PORT] = NAME[/PORT] RATE");
    if (!rate_parse(rate, &link->bandwidth, &cause))
        return REFUSE(b, "%s", cause.text);
    if (!set_end(b, link, 0, from) || !set_end(b, link, 1, to))
        return false;
    if (topo_is_cable(b->conf, b->topo, b->topo->link_count - 1) &&
        !check_cable(b, link))
        return false;
    return link->ends[0] != link->ends[1] ||
           REFUSE(b, "the link joins %s to itself", from);
}

/* `next` is where each vertex's next edge goes. */
static void add_edges(struct topo *topo, int *next, bool to_switches)
{
    for (int i = 0; i < 2 * topo->link_count; i++) {
        const int *ends = topo->links[i / 2].ends;
        const int far = ends[1 - i % 2];

        if ((topo->vertices[far].kind == TOPO_SWITCH) == to_switches)
            topo->edges[next[ends[i % 2]]++] = (struct topo_edge){i / 2, far};
    }
}

static bool build(struct builder *b)
{
    struct topo *topo = b->topo;
    bool ok = add_vertices(b);

    for (size_t i = 0; ok && i < b->conf->group_count; i++)
        ok = add_group(b, (int)i);
    for (size_t i = 0; ok && i < b->conf->link_count; i++)
        ok = add_link(b, &b->conf->links[i]);
    if (!ok)
        return false;
    int *next = calloc(topo->vertex_count + 1, sizeof(*next));
    if (!next)
        return err_set(b->err, "out of memory");
    for (int i = 0; i < topo->vertex_count; i++) {
        topo->vertices[i].edges = &topo->edges[next[i]];
        next[i + 1] = next[i] + topo->vertices[i].edge_count;
    }
    add_edges(topo, next, true);
    add_edges(topo, next, false);
    free(next);
    return true;
}

struct topo *topo_new(const struct conf *conf, struct err *err)
{
    struct topo *topo = calloc(1, sizeof(*topo));
    struct builder b = {.topo = topo, .conf = conf, .err = err};
    const size_t vertices =
        conf->node_count + conf->bridge_count + conf->enclosure_count;

    if (topo) {
        topo->vertices = calloc(vertices + 1, sizeof(*topo->vertices));
        topo->links = calloc(conf->link_count + 1, sizeof(*topo->links));
        topo->edges = calloc(2 * conf->link_count + 1, sizeof(*topo->edges));
        topo->names = json_object();
    }
    if (!topo || !topo->vertices || !topo->links || !topo->edges ||
        !topo->names)
        err_set(err, "out of memory");
    else if (build(&b))
        return topo;
    topo_free(topo);
    return nullptr;
}

void topo_free(struct topo *topo)
{
    if (!topo)
        return;
    for (int i = 0; i < 2 * topo->link_count; i++)
        free(topo->links[i / 2].ports[i % 2]);
    json_decref(topo->names);
    free(topo->edges);
    free(topo->links);
    free(topo->vertices);
    free(topo);
}
