/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres topology: which enclosure and peer group has each device, which node
 * it is wired to, and the switches and links between them. A name stays text in
 * the picture too. */
#include "broker/cli/discover.h"
#include "broker/cli/formats.h"
#include "broker/cli/records.h"
#include "broker/cli/words.h"
#include "common/rate.h"
#include "common/topo.h"

static gboolean dot, discover;
static char *hwloc_file;

static char *format_rate(const json_t *value)
{
    return g_strdup(rate_format(json_integer_value(value)).text);
}

static const struct column group_columns[] = {
    {"PEER GROUP", "name", 0, nullptr},
    {"KIND", "kind", 0, nullptr},
    {"DEVICES", "devices", 0, words_fold},
    {},
};

static const struct column link_columns[] = {
    {"LINK FROM", "from", 0, nullptr},
    {"PORT", "from_port", 0, nullptr},
    {"TO", "to", 0, nullptr},
    {"PORT", "to_port", 0, nullptr},
    {"BANDWIDTH", "bandwidth", 0, format_rate},
    {},
};

static const struct column columns[] = {
    {"NAME", "name", SCOLS_FL_TREE, nullptr},
    {"TYPE", "type", 0, nullptr},
    {"STATE", "state", 0, nullptr},
    {"NODES", "host", SCOLS_FL_NOEXTREMES, nullptr},
    {"JOBS", "jobs", 0, nullptr},
    {"PIN", "pin", 0, nullptr},
    {},
};

static const char *const fills[][2] = {
    {"busy", "#a6dba0"},      {"warm", "#fee8a8"},    {"attaching", "#b3d7f5"},
    {"detaching", "#b3d7f5"}, {"drained", "#d0d0d0"}, {"failed", "#f4a6a0"},
};

static json_t *enclosures_of(const json_t *devices, const char *fabric)
{
    g_autoptr(json_t) by_name = json_object();
    json_t *enclosures = json_array();

    FOR_JSON (device, devices) {
        const char *name = record_text(device, "enclosure");
        json_t *enclosure = json_object_get(by_name, name ? name : "");

        if (!record_is(device, "fabric", fabric))
            continue;
        if (!enclosure) {
            enclosure = json_pack("{ss?}", "name", name);
            json_object_set_new(by_name, name ? name : "", enclosure);
            json_array_append(enclosures, enclosure);
        }
        json_array_append(record_list(enclosure, "devices"), device);
    }
    return enclosures;
}

static json_t *fabrics_of(const struct conf *conf, const json_t *devices)
{
    json_t *fabrics = json_array();

    for (size_t i = 0; i < conf->fabric_count; i++) {
        const char *name = conf->fabrics[i].section.name;

        json_array_append_new(
            fabrics, json_pack("{ss ss s[] so}", "name", name, "driver",
                               conf->fabrics[i].driver, "nodes", "enclosures",
                               enclosures_of(devices, name)));
    }
    for (size_t i = 0; i < conf->port_count; i++)
        json_array_append_new(
            record_list(json_array_get(fabrics, conf->ports[i].fabric),
                        "nodes"),
            json_string(conf->nodes[conf->ports[i].node].name));
    return fabrics;
}

static json_t *groups_of(const json_t *devices)
{
    g_autoptr(json_t) by_name = json_object();
    json_t *groups = json_array();

    FOR_JSON (device, devices) {
        const char *name = record_text(device, "peer_group");

        if (!name)
            continue;
        json_t *group = json_object_get(by_name, name);
        if (!group) {
            group = json_pack("{ss ss?}", "name", name, "kind",
                              record_text(device, "peer_kind"));
            json_object_set_new(by_name, name, group);
            json_array_append(groups, group);
        }
        json_array_append(record_list(group, "devices"),
                          json_object_get(device, "name"));
    }
    return groups;
}

static json_t *links_of(const struct topo *topo)
{
    json_t *links = json_array();

    for (int i = 0; i < topo->link_count; i++) {
        const struct topo_link *link = &topo->links[i];

        json_array_append_new(links,
                              json_pack("{ss ss? ss ss? sI}", "from",
                                        topo->vertices[link->ends[0]].name,
                                        "from_port", link->ports[0], "to",
                                        topo->vertices[link->ends[1]].name,
                                        "to_port", link->ports[1], "bandwidth",
                                        (json_int_t)link->bandwidth));
    }
    return links;
}

static json_t *switches_of(const struct conf *conf)
{
    json_t *names = json_array();

    for (size_t i = 0; i < conf->bridge_count; i++)
        json_array_append_new(names,
                              json_string(conf->bridges[i].section.name));
    return names;
}

static void print_below(const struct column *titles, const json_t *rows)
{
    if (json_array_size(rows) == 0)
        return;
    struct table *table = table_new(titles);
    putchar('\n');
    table_add(table, rows);
    table_print(table);
    table_free(table);
}

static void print_tree(const json_t *fabrics)
{
    struct table *table = table_new(columns);

    FOR_JSON (fabric, fabrics) {
        g_autofree char *nodes = words_fold(json_object_get(fabric, "nodes"));
        g_autoptr(json_t) row =
            json_pack("{ss ss ss}", "name", record_text(fabric, "name"), "type",
                      record_text(fabric, "driver"), "host", nodes);
        struct libscols_line *root = table_add_below(table, nullptr, row);

        FOR_JSON (enclosure, json_object_get(fabric, "enclosures")) {
            json_object_set_new(enclosure, "type", json_string("enclosure"));
            struct libscols_line *parent =
                record_text(enclosure, "name")
                    ? table_add_below(table, root, enclosure)
                    : root;

            FOR_JSON (device, json_object_get(enclosure, "devices"))
                table_add_below(table, parent, device);
        }
    }
    table_print(table);
    table_free(table);
}

/* New text that may stand between DOT's quotes. */
static char *escape(const json_t *record, const char *key)
{
    g_autofree char *raw =
        output_text(key ? json_object_get(record, key) : record);
    GString *text = g_string_new(raw);

    g_string_replace(text, "\\", "\\\\", 0);
    g_string_replace(text, "\"", "\\\"", 0);
    g_string_replace(text, "&", "&amp;", 0);
    return g_string_free(text, false);
}

static void draw_device(const json_t *device)
{
    g_autofree char *name = escape(device, "name");
    g_autofree char *type = escape(device, "type");
    g_autofree char *state = escape(device, "state");
    g_autofree char *jobs = escape(device, "jobs");
    const bool busy = json_array_size(json_object_get(device, "jobs")) > 0;
    const char *fill = "white";
    g_autofree char *group = escape(device, "peer_group");
    const bool apart = record_text(device, "peer_group") &&
                       !record_is(device, "peer_kind", "switch");

    for (size_t i = 0; i < G_N_ELEMENTS(fills); i++)
        if (record_is(device, "state", fills[i][0]))
            fill = fills[i][1];
    output_line(stdout,
                "      \"device %s\" [label=\"%s\\n%s\\n%s%s%s%s%s\", "
                "fillcolor=\"%s\"];",
                name, name, type, busy ? "job " : "", busy ? jobs : state,
                record_text(device, "pin") ? "\\npinned" : "",
                apart ? "\\n" : "", apart ? group : "", fill);
}

/* Names in hotgres.conf need no escape. A node's is that of its vertex. */
static void draw_links(const struct topo *topo)
{
    static const char *const kinds[] = {"node", "switch", "uplink"};

    for (int i = topo->first_switch; i < topo->vertex_count; i++) {
        const struct topo_vertex *vertex = &topo->vertices[i];

        if (vertex->kind == TOPO_SWITCH || vertex->edge_count > 0)
            output_line(stdout, "  \"%s %s\" [label=\"%s\", shape=ellipse];",
                        kinds[vertex->kind], vertex->name, vertex->name);
    }
    for (int i = 0; i < topo->link_count; i++) {
        const struct topo_vertex *a = &topo->vertices[topo->links[i].ends[0]];
        const struct topo_vertex *b = &topo->vertices[topo->links[i].ends[1]];

        output_line(stdout,
                    "  \"%s %s\" -- \"%s %s\" [label=\"%s\", color=blue];",
                    kinds[a->kind], a->name, kinds[b->kind], b->name,
                    rate_format(topo->links[i].bandwidth).text);
    }
}

static void draw_fabric(const struct topo *topo, const json_t *fabric,
                        size_t number)
{
    g_autofree char *name = escape(fabric, "name");

    output_line(stdout, "  subgraph cluster_%zu {", number);
    output_line(stdout, "    label=\"fabric %s\"; style=rounded;", name);
    FOR_JSON (enclosure, json_object_get(fabric, "enclosures")) {
        g_autofree char *label = escape(enclosure, "name");

        output_line(stdout, "    subgraph %s_%zu_%zu {",
                    record_text(enclosure, "name") ? "cluster" : "loose",
                    number, enclosure_index);
        output_line(stdout, "      label=\"%s\"; style=dashed;", label);
        const int vertex = topo_find(topo, record_text(enclosure, "name"));
        if (vertex >= topo->first_enclosure &&
            topo->vertices[vertex].edge_count > 0)
            output_line(stdout, "      \"uplink %s\";", label);
        FOR_JSON (device, json_object_get(enclosure, "devices"))
            draw_device(device);
        puts("    }");
    }
    puts("  }");
}

static void print_graph(const struct conf *conf, const json_t *fabrics,
                        const json_t *devices)
{
    puts("graph hotgres {\n"
         "  graph [fontname=Helvetica, fontsize=11, labelloc=b, color=gray50, "
         "ranksep=1];\n"
         "  node [fontname=Helvetica, fontsize=11, shape=box, style=filled];");
    FOR_JSON (fabric, fabrics)
        draw_fabric(conf->topo, fabric, fabric_index);
    for (size_t i = 0; i < conf->node_count; i++) {
        g_autoptr(json_t) node = json_string(conf->nodes[i].name);
        g_autofree char *name = escape(node, nullptr);

        output_line(stdout,
                    "  \"node %s\" [label=\"%s\", shape=box3d, "
                    "fillcolor=\"#e8e8f8\"];",
                    name, name);
    }
    FOR_JSON (device, devices) {
        g_autofree char *name = escape(device, "name");
        g_autofree char *host = escape(device, "host");

        if (record_text(device, "host"))
            output_line(stdout, "  \"node %s\" -- \"device %s\" [style=%s];",
                        host, name,
                        record_is_leased(device) ? "bold" : "dashed");
    }
    draw_links(conf->topo);
    puts("}");
}

static bool print_discovered(const struct cli *cli, const json_t *devices,
                             GError **error)
{
    g_autoptr(json_t) groups = discover_groups(devices, hwloc_file, error);

    if (!groups)
        return false;
    if (cli->json) {
        format_list(true, "peer_groups", nullptr, groups);
        return true;
    }
    if (json_array_size(groups) == 0)
        puts("; hwloc shows no new peer group among the pool's devices");
    FOR_JSON (group, groups) {
        output_line(stdout, "[peers %s]", record_text(group, "name"));
        output_line(stdout, "kind = %s", record_text(group, "kind"));
        FOR_JSON (name, json_object_get(group, "devices"))
            output_line(stdout, "devices = %s", json_string_value(name));
    }
    return true;
}

static void print_all(const struct cli *cli, const json_t *devices)
{
    g_autoptr(json_t) all =
        json_pack("{so so so so}", "fabrics", fabrics_of(cli->conf, devices),
                  "peer_groups", groups_of(devices), "switches",
                  switches_of(cli->conf), "links", links_of(cli->conf->topo));
    const json_t *fabrics = json_object_get(all, "fabrics");

    if (cli->json) {
        output_json(all);
    } else if (dot) {
        print_graph(cli->conf, fabrics, devices);
    } else {
        print_tree(fabrics);
        print_below(group_columns, json_object_get(all, "peer_groups"));
        print_below(link_columns, json_object_get(all, "links"));
    }
}

static bool run_topology(struct cli *cli, GError **error)
{
    if (dot && cli->json)
        return cli_fail(error, CLI_USAGE, "choose --dot or --json");
    if (dot && (discover || hwloc_file))
        return cli_fail(error, CLI_USAGE,
                        "--dot does not draw what hwloc finds");
    g_autoptr(json_t) devices =
        client_open(cli, error) ? records_all(cli, error) : nullptr;
    if (!devices)
        return false;
    if (discover || hwloc_file)
        return print_discovered(cli, devices, error);
    print_all(cli, devices);
    return true;
}

static const GOptionEntry options[] = {
    CLI_FLAG("dot", 0, &dot, "Print a graph for Graphviz"),
    CLI_FLAG("discover", 0, &discover,
             "Print the [peers] that hwloc finds here"),
    CLI_TEXT("hwloc", 0, &hwloc_file, "The same from lstopo's XML", "FILE"),
    {},
};

const struct cli_command topology_command = {
    .name = "topology",
    .arguments = "",
    .summary = "Show enclosures, devices, peer groups and links",
    .examples = "  hotgres topology\n"
                "  hotgres topology --dot | dot -Tsvg >pool.svg\n"
                "  hotgres topology --discover",
    .options = options,
    .run = run_topology,
};
