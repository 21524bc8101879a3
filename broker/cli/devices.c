/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres list and show. Nothing is printed until the whole answer is in, so a
 * failure never leaves half a list on the output. */
#include <string.h>

#include "broker/cli/formats.h"
#include "broker/cli/records.h"
#include "broker/cli/words.h"

static struct filter filter;
static char *output;

static char *format_link(const json_t *link)
{
    g_autofree char *width = output_text(json_object_get(link, "width"));
    g_autofree char *speed = output_text(json_object_get(link, "speed"));

    return g_strdup_printf("x%s, %s", width, speed);
}

static char *format_bench(const json_t *bench)
{
    g_autofree char *when = format_time(json_object_get(bench, "time"));

    return g_strdup_printf("%s by %s", when, record_text(bench, "by"));
}

/* The default ones come first, in the order of a brief row. */
static const struct column list_columns[] = {
    {"NAME", "name", 0, nullptr},
    {"TYPE", "type", 0, nullptr},
    {"STATE", "state", 0, nullptr},
    {"HOST", "host", 0, nullptr},
    {"JOBS", "jobs", 0, nullptr},
    {"REASON", "reason", SCOLS_FL_NOEXTREMES, nullptr},
    {"USERS", "uids", 0, format_users},
    {"SINCE", "since", 0, format_time},
    {"PIN", "pin", 0, nullptr},
    {"CLASS", "class", 0, nullptr},
    {"UUID", "uuid", 0, nullptr},
    {"FABRIC", "fabric", 0, nullptr},
    {"ENCLOSURE", "enclosure", 0, nullptr},
    {"PEERS", "peer_group", 0, nullptr},
    {"ID", "id", 0, nullptr},
    {"SLOT", "slot", 0, nullptr},
    {"ADDRESS", "address", 0, nullptr},
    {"LINK", "link", 0, format_link},
    {"ATTRIBUTES", "attributes", SCOLS_FL_NOEXTREMES, format_attributes},
};

static const struct column show_columns[] = {
    {"Name", "name", 0, nullptr},
    {"Class", "class", 0, nullptr},
    {"Type", "type", 0, nullptr},
    {"UUID", "uuid", 0, nullptr},
    {"State", "state", 0, nullptr},
    {"Since", "since", 0, format_time},
    {"Reason", "reason", 0, nullptr},
    {"Fabric", "fabric", 0, nullptr},
    {"Fabric id", "id", 0, nullptr},
    {"Enclosure", "enclosure", 0, nullptr},
    {"Peer group", "peer_group", 0, nullptr},
    {"Host", "host", 0, nullptr},
    {"Pinned to", "pin", 0, nullptr},
    {"PCI address", "address", 0, nullptr},
    {"PCIe link", "link", 0, format_link},
    {"Measured", "bench", 0, format_bench},
    {"Slot", "slot", 0, nullptr},
    {"Jobs", "jobs", 0, nullptr},
    {"Users", "uids", 0, format_users},
    {"Attributes", "attributes", 0, format_attributes},
    {},
};

/* Any other column is an attribute, which only the broker's answer can tell. */
static struct column *choose_columns(GError **error)
{
    static const char usual[] = "name,type,state,host,jobs,reason";
    const bool adds = output && *output == '+';
    g_autofree char *text = adds ? g_strjoin(",", usual, output + 1, nullptr)
                                 : g_strdup(output ? output : usual);
    g_auto(GStrv) words = words_hostlist(text, error);

    if (!words)
        return nullptr;
    GArray *columns = g_array_new(TRUE, TRUE, sizeof(struct column));
    for (char **word = words; *word; word++) {
        g_autofree char *title = g_ascii_strup(*word, -1);
        struct column column = {.title = g_intern_string(title)};

        for (size_t i = 0; i < G_N_ELEMENTS(list_columns); i++)
            if (strcmp(list_columns[i].title, title) == 0)
                column = list_columns[i];
        g_array_append_val(columns, column);
    }
    return (struct column *)g_array_free(columns, FALSE);
}

static const char **column_names(const json_t *records)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    const char *name = nullptr;
    const json_t *value = nullptr;

    for (size_t i = 0; i < G_N_ELEMENTS(list_columns); i++)
        g_hash_table_add(names, (char *)list_columns[i].title);
    FOR_JSON (record, records)
        json_object_foreach (json_object_get(record, "attributes"), name, value)
            g_hash_table_add(names, (char *)name);
    return (const char **)g_hash_table_get_keys_as_array(names, nullptr);
}

/* Copies each attribute that has a column into its record, under the title. */
static bool lift_attributes(struct column *columns, const json_t *records,
                            GError **error)
{
    for (struct column *column = columns; column->title; column++) {
        g_autofree char *word = g_ascii_strdown(column->title, -1);
        g_autofree const char **names =
            column->key ? nullptr : column_names(records);

        if (column->key)
            continue;
        if (words_find(error, CLI_USAGE, "column", word, names) < 0)
            return false;
        column->key = column->title;
        FOR_JSON (record, records)
            json_object_set(
                record, column->key,
                json_object_get(json_object_get(record, "attributes"), word));
    }
    return true;
}

static void take_rows(void *table, json_t *part)
{
    table_add(table, json_object_get(part, "devices"));
}

/* The plain list of a large pool is never held as values. */
static bool list_briefly(struct cli *cli, const struct column *columns,
                         GError **error)
{
    struct table *table = table_new(columns);
    const bool ok =
        client_ask_parts(cli, json_pack("{ss sb}", "op", "list", "brief", true),
                         "devices", take_rows, table, error);

    if (ok)
        table_print(table);
    table_free(table);
    return ok;
}

static bool run_list(struct cli *cli, GError **error)
{
    g_autofree struct column *columns = choose_columns(error);

    if (!columns || !client_open(cli, error))
        return false;
    if (!cli->json && !output && filter_is_empty(&filter))
        return list_briefly(cli, columns, error);
    g_autoptr(json_t) records = records_matching(cli, &filter, error);
    if (!records || (!cli->json && !lift_attributes(columns, records, error)))
        return false;
    format_list(cli->json, "devices", columns, records);
    return true;
}

static bool run_show(struct cli *cli, GError **error)
{
    g_autoptr(json_t) found = client_open(cli, error)
                                  ? records_named(cli, cli->arguments[0], error)
                                  : nullptr;

    if (!found)
        return false;
    if (json_array_size(found) != 1)
        return cli_fail(error, CLI_USAGE, "show takes one device");
    g_autoptr(json_t) document =
        json_pack("{sO}", "device", json_array_get(found, 0));
    if (cli->json)
        output_json(document);
    else
        output_record(show_columns, json_array_get(found, 0));
    return true;
}

static const GOptionEntry list_options[] = {
    CLI_TEXT("nodelist", 'w', &filter.nodes, "On these nodes", "NODES"),
    CLI_TEXT("user", 'u', &filter.users, "With these users' jobs", "USERS"),
    CLI_TEXT("jobs", 'j', &filter.jobs, "With these jobs", "JOBS"),
    CLI_TEXT("type", 'T', &filter.types, "Of these types", "TYPES"),
    CLI_TEXT("states", 't', &filter.states, "In these states", "STATES"),
    CLI_TEXT("enclosure", 'e', &filter.enclosures, "In these enclosures",
             "NAMES"),
    CLI_TEXT("output", 'o', &output, "These columns; a leading + adds them",
             "COLUMNS"),
    {},
};

const struct cli_command list_command = {
    .name = "list",
    .arguments = "",
    .summary = "List the devices, with their hosts and jobs",
    .examples = "  hotgres list\n"
                "  hotgres list -w 'n[1-2]' -t busy,warm\n"
                "  hotgres list -u alice -o name,uuid,jobs\n\n"
                "Columns: name type state host jobs reason users since pin "
                "class uuid\n  fabric enclosure peers id slot address link "
                "attributes, or an attribute",
    .options = list_options,
    .run = run_list,
};

const struct cli_command show_command = {
    .name = "show",
    .arguments = "DEVICE",
    .summary = "Show all that is known of one device",
    .examples = "  hotgres show gpu3\n"
                "  hotgres show gpu3 --json | jq -r .device.uuid",
    .run = run_show,
};
