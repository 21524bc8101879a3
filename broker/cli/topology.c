/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres topology: which enclosure holds each device, and which node it is
 * wired to. A name stays text in the picture too. */
#include "broker/cli/formats.h"
#include "broker/cli/records.h"
#include "broker/cli/words.h"

static gboolean dot;

static const struct column columns[] = {
    {"NAME", "name", SCOLS_FL_TREE, NULL},
    {"TYPE", "type", 0, NULL},
    {"STATE", "state", 0, NULL},
    {"NODES", "host", SCOLS_FL_NOEXTREMES, NULL},
    {"JOBS", "jobs", 0, NULL},
    {"PIN", "pin", 0, NULL},
    {0},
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

static void print_tree(const json_t *fabrics)
{
    struct table *table = table_new(columns);

    FOR_JSON (fabric, fabrics) {
        g_autofree char *nodes = words_fold(json_object_get(fabric, "nodes"));
        g_autoptr(json_t) row =
            json_pack("{ss ss ss}", "name", record_text(fabric, "name"), "type",
                      record_text(fabric, "driver"), "host", nodes);
        struct libscols_line *root = table_add_below(table, NULL, row);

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

    for (size_t i = 0; i < G_N_ELEMENTS(fills); i++)
        if (record_is(device, "state", fills[i][0]))
            fill = fills[i][1];
    output_line(stdout,
                "      \"device %s\" [label=\"%s\\n%s\\n%s%s%s\", "
                "fillcolor=\"%s\"];",
                name, name, type, busy ? "job " : "", busy ? jobs : state,
                record_text(device, "pin") ? "\\npinned" : "", fill);
}

static void draw_fabric(const json_t *fabric, size_t number)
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
        draw_fabric(fabric, fabric_index);
    for (size_t i = 0; i < conf->node_count; i++) {
        g_autoptr(json_t) node = json_string(conf->nodes[i].name);
        g_autofree char *name = escape(node, NULL);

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
    puts("}");
}

static bool run_topology(struct cli *cli, GError **error)
{
    if (dot && cli->json)
        return cli_fail(error, CLI_USAGE, "choose --dot or --json");
    g_autoptr(json_t) devices =
        client_open(cli, error) ? records_all(cli, error) : NULL;
    if (!devices)
        return false;
    g_autoptr(json_t) fabrics = fabrics_of(cli->conf, devices);
    if (cli->json)
        format_list(true, "fabrics", NULL, fabrics);
    else if (dot)
        print_graph(cli->conf, fabrics, devices);
    else
        print_tree(fabrics);
    return true;
}

static const GOptionEntry options[] = {
    CLI_FLAG("dot", 0, &dot, "Print a graph for Graphviz"),
    {0},
};

const struct cli_command topology_command = {
    .name = "topology",
    .arguments = "",
    .summary = "Show fabrics, enclosures, devices and their nodes",
    .examples = "  hotgres topology\n"
                "  hotgres topology --dot | dot -Tsvg >pool.svg",
    .options = options,
    .run = run_topology,
};
