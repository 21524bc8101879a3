/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The commands on devices. Nothing is printed until the whole answer is in, so
 * a failure never leaves half a list on the output. */
#include <string.h>

#include "broker/cli/client.h"
#include "broker/cli/output.h"

static char *drain_reason;

static char *format_time(const json_t *seconds)
{
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_local(json_integer_value(seconds));

    return time ? g_date_time_format(time, "%FT%T") : output_text(seconds);
}

static char *format_link(const json_t *link)
{
    g_autofree char *width = output_text(json_object_get(link, "width"));
    g_autofree char *speed = output_text(json_object_get(link, "speed"));

    return g_strdup_printf("x%s, %s", width, speed);
}

/* In the order of a brief row. */
static const struct column list_columns[] = {
    {"NAME", "name", 0, NULL},
    {"TYPE", "type", 0, NULL},
    {"STATE", "state", 0, NULL},
    {"HOST", "host", 0, NULL},
    {"JOBS", "jobs", 0, NULL},
    {"REASON", "reason", SCOLS_FL_NOEXTREMES, NULL},
    {0},
};

static const struct column show_columns[] = {
    {"Name", "name", 0, NULL},
    {"Class", "class", 0, NULL},
    {"Type", "type", 0, NULL},
    {"UUID", "uuid", 0, NULL},
    {"State", "state", 0, NULL},
    {"Since", "since", 0, format_time},
    {"Reason", "reason", 0, NULL},
    {"Fabric", "fabric", 0, NULL},
    {"Fabric id", "id", 0, NULL},
    {"Host", "host", 0, NULL},
    {"PCI address", "address", 0, NULL},
    {"PCIe link", "link", 0, format_link},
    {"Slot", "slot", 0, NULL},
    {"Jobs", "jobs", 0, NULL},
    {0},
};

/* Hands each part of the answer to `take`. The name may be NULL, for all; a
 * table then gets brief rows. */
static bool ask_list(struct cli *cli, const char *name,
                     void (*take)(void *context, json_t *devices),
                     void *context, GError **error)
{
    if (!client_open(cli, error))
        return false;
    json_t *request = json_pack("{ss ss* sb}", "op", "list", "name", name,
                                "brief", !name && !cli->json);
    for (bool more = true; more;) {
        g_autoptr(json_t) part = client_ask(cli, g_steal_pointer(&request),
                                            "devices", CLIENT_PATIENCE, error);
        json_t *devices = json_object_get(part, "devices");

        if (!part)
            return false;
        if (!json_is_array(devices))
            return cli_fail(error, CLI_FAILED, "the broker sent no list");
        take(context, devices);
        more = json_is_true(json_object_get(part, "more"));
    }
    return true;
}

static void take_rows(void *table, json_t *devices)
{
    table_add(table, devices);
}

static void take_records(void *all, json_t *devices)
{
    json_array_extend(all, devices);
}

static bool run_list(struct cli *cli, GError **error)
{
    if (cli->json) {
        g_autoptr(json_t) all = json_pack("{s[]}", "devices");

        if (!ask_list(cli, NULL, take_records, json_object_get(all, "devices"),
                      error))
            return false;
        output_json(all);
        return true;
    }
    struct table *table = table_new(list_columns);
    const bool ok = ask_list(cli, NULL, take_rows, table, error);
    if (ok)
        table_print(table);
    table_free(table);
    return ok;
}

static void print_json_device(json_t *device)
{
    g_autoptr(json_t) document = json_pack("{sO}", "device", device);

    output_json(document);
}

static bool run_show(struct cli *cli, GError **error)
{
    g_autoptr(json_t) found = json_array();

    if (!ask_list(cli, cli->arguments[0], take_records, found, error))
        return false;
    if (json_array_size(found) != 1)
        return cli_fail(error, CLI_FAILED, "there is no device %s",
                        cli->arguments[0]);
    if (cli->json)
        print_json_device(json_array_get(found, 0));
    else
        output_record(show_columns, json_array_get(found, 0));
    return true;
}

/* Takes the request, and prints what became of the device. */
static bool change(struct cli *cli, json_t *request, GError **error)
{
    if (!client_open(cli, error)) {
        json_decref(request);
        return false;
    }
    const struct conf_broker *broker = &cli->conf->broker;
    const bool moves = strcmp(wire_op(request), "move") == 0;
    const int seconds =
        CLIENT_PATIENCE +
        (moves ? broker->detach_timeout + broker->attach_timeout : 0);
    g_autoptr(json_t) done = client_ask(cli, request, "done", seconds, error);
    if (!done)
        return false;
    json_t *device = json_object_get(done, "device");
    const char *name = json_string_value(json_object_get(device, "name"));
    const char *state = json_string_value(json_object_get(device, "state"));
    const char *host = json_string_value(json_object_get(device, "host"));
    if (!name || !state)
        return cli_fail(error, CLI_FAILED, "the broker sent no device");
    if (cli->json)
        print_json_device(device);
    else
        output_line(stdout, "%s is %s%s%s", name, state, host ? " on " : "",
                    host ? host : "");
    return true;
}

static bool run_drain(struct cli *cli, GError **error)
{
    if (!drain_reason || !*g_strstrip(drain_reason))
        return cli_fail(error, CLI_USAGE, "drain needs --reason=TEXT");
    if (!g_utf8_validate(drain_reason, -1, NULL))
        return cli_fail(error, CLI_USAGE, "the reason is not UTF-8");
    return change(cli,
                  json_pack("{ss ss ss}", "op", "drain", "device",
                            cli->arguments[0], "reason", drain_reason),
                  error);
}

static bool run_resume(struct cli *cli, GError **error)
{
    return change(
        cli, json_pack("{ss ss}", "op", "resume", "device", cli->arguments[0]),
        error);
}

static bool run_move(struct cli *cli, GError **error)
{
    return change(cli,
                  json_pack("{ss ss ss}", "op", "move", "device",
                            cli->arguments[0], "node", cli->arguments[1]),
                  error);
}

const struct cli_command list_command = {
    .name = "list",
    .arguments = "",
    .summary = "List the devices, with their hosts and jobs",
    .examples = "  hotgres list\n"
                "  hotgres list --json | jq '.devices[] | select(.host)'",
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

/* As a file name, so that the text is taken as UTF-8 in any locale. */
static const GOptionEntry drain_options[] = {
    {"reason", 'r', 0, G_OPTION_ARG_FILENAME, &drain_reason,
     "Why; every user can read it", "TEXT"},
    {0},
};

const struct cli_command drain_command = {
    .name = "drain",
    .arguments = "DEVICE",
    .summary = "Give a device to no new job",
    .examples = "  hotgres drain gpu3 --reason='fan noise'",
    .options = drain_options,
    .run = run_drain,
};

const struct cli_command resume_command = {
    .name = "resume",
    .arguments = "DEVICE",
    .summary = "Return a drained or failed device to the pool",
    .examples = "  hotgres resume gpu3",
    .run = run_resume,
};

const struct cli_command move_command = {
    .name = "move",
    .arguments = "DEVICE NODE",
    .summary = "Plug an idle device into a node",
    .examples = "  hotgres move gpu3 n2",
    .run = run_move,
};
