/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres info: the health of the broker and its fabrics, and the pool by type
 * and state. */
#include "broker/cli/client.h"
#include "broker/cli/output.h"

static char *format_connected(const json_t *value)
{
    return g_strdup(json_is_true(value) ? "connected" : "not connected");
}

static char *format_agents(const json_t *agents)
{
    return g_strdup_printf(
        "%lld of %lld connected",
        json_integer_value(json_object_get(agents, "connected")),
        json_integer_value(json_object_get(agents, "configured")));
}

static char *format_up(const json_t *value)
{
    return g_strdup(json_is_true(value) ? "up" : "down");
}

static const struct column broker_columns[] = {
    {"Broker", "version", 0, NULL},
    {"slurmctld", "controller", 0, format_connected},
    {"Agents", "agents", 0, format_agents},
    {0},
};

static const struct column fabric_columns[] = {
    {"FABRIC", "name", 0, NULL},
    {"DRIVER", "driver", 0, NULL},
    {"STATE", "up", 0, format_up},
    {"REASON", "reason", SCOLS_FL_NOEXTREMES, NULL},
    {0},
};

static char *format_states(const json_t *states)
{
    GString *text = g_string_new(NULL);
    const char *state = NULL;
    const json_t *count = NULL;

    json_object_foreach ((json_t *)states, state, count)
        if (json_integer_value(count) > 0)
            g_string_append_printf(text, "%s%lld %s", text->len ? ", " : "",
                                   json_integer_value(count), state);
    return g_string_free(text->len ? text : g_string_append(text, "-"), false);
}

static const struct column type_columns[] = {
    {"FABRIC", "fabric", 0, NULL},
    {"CLASS", "class", 0, NULL},
    {"TYPE", "type", 0, NULL},
    {"TOTAL", "total", SCOLS_FL_RIGHT, NULL},
    {"STATES", "states", 0, format_states},
    {0},
};

static void print_section(const struct column *columns, const json_t *records)
{
    struct table *table = table_new(columns);

    if (json_array_size(records) > 0)
        putchar('\n');
    table_add(table, records);
    table_print(table);
    table_free(table);
}

static bool run_info(struct cli *cli, GError **error)
{
    if (!client_open(cli, error))
        return false;
    g_autoptr(json_t) info = client_ask(cli, json_pack("{ss}", "op", "info"),
                                        "info", CLIENT_PATIENCE, error);
    if (!info)
        return false;
    json_object_del(info, "op");
    if (cli->json) {
        output_json(info);
        return true;
    }
    output_record(broker_columns, info);
    print_section(fabric_columns, json_object_get(info, "fabrics"));
    print_section(type_columns, json_object_get(info, "types"));
    return true;
}

const struct cli_command info_command = {
    .name = "info",
    .arguments = "",
    .summary = "Sum up the broker, the fabrics and the pool",
    .examples = "  hotgres info\n"
                "  hotgres info --json | jq '.fabrics[] | select(.up | not)'",
    .run = run_info,
};
