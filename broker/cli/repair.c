/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres reconcile and hotgres fence. */
#include "broker/cli/client.h"
#include "broker/cli/output.h"
#include "broker/cli/words.h"

static gboolean dry_run;

static const struct column difference_columns[] = {
    {"SOURCE", "source", 0, nullptr},
    {"SUBJECT", "subject", 0, nullptr},
    {"DIFFERENCE", "difference", 0, nullptr},
    {"REMEDY", "remedy", 0, nullptr},
    {},
};

static void print_differences(const json_t *answer)
{
    const json_t *differences = json_object_get(answer, "differences");
    const json_int_t unlisted =
        json_integer_value(json_object_get(answer, "total")) -
        (json_int_t)json_array_size(differences);

    if (json_array_size(differences) == 0) {
        puts("The store, the fabrics, the agents and Slurm agree.");
        return;
    }
    struct table *table = table_new(difference_columns);
    table_add(table, differences);
    table_print(table);
    table_free(table);
    if (unlisted > 0)
        printf("and %lld more\n", unlisted);
}

static bool run_reconcile(struct cli *cli, GError **error)
{
    int slowest = 0;

    if (!client_open(cli, error))
        return false;
    for (size_t i = 0; i < cli->conf->fabric_count; i++)
        slowest = MAX(slowest, cli->conf->fabrics[i].timeout);
    /* A listing that is under way has to end before the fresh one begins. */
    g_autoptr(json_t) answer = client_ask(
        cli, json_pack("{ss sb}", "op", "reconcile", "dry_run", dry_run),
        "differences", CLIENT_PATIENCE + 2 * slowest, error);
    if (!answer)
        return false;
    json_object_del(answer, "op");
    (cli->json ? output_json : print_differences)(answer);
    return true;
}

static void print_fenced(const json_t *answer)
{
    g_autofree char *node = output_text(json_object_get(answer, "node"));
    g_autofree char *devices = output_text(json_object_get(answer, "devices"));

    output_line(stdout,
                dry_run ? "would fence %s, and unplug: %s"
                        : "%s is fenced; to be unplugged: %s",
                node, devices);
}

/* Stops at the first refusal. With no list of answers it only checks. */
static bool fence_all(struct cli *cli, char **nodes, json_t *answers,
                      GError **error)
{
    for (char **node = nodes; *node; node++) {
        g_autoptr(json_t) answer =
            client_ask(cli,
                       json_pack("{ss ss sb}", "op", "fence", "node", *node,
                                 "dry_run", dry_run || !answers),
                       "fenced", CLIENT_PATIENCE, error);

        if (!answer)
            return false;
        if (!answers)
            continue;
        json_object_del(answer, "op");
        json_array_append(answers, answer);
        if (!cli->json)
            print_fenced(answer);
    }
    return true;
}

static bool run_fence(struct cli *cli, GError **error)
{
    if (!client_open(cli, error))
        return false;
    g_auto(GStrv) nodes = words_nodes(cli->conf, cli->arguments[0], error);
    g_autoptr(json_t) document = json_pack("{s[]}", "nodes");

    if (!nodes || !fence_all(cli, nodes, nullptr, error) ||
        !fence_all(cli, nodes, json_object_get(document, "nodes"), error))
        return false;
    if (cli->json)
        output_json(document);
    return true;
}

const struct cli_command reconcile_command = {
    .name = "reconcile",
    .arguments = "",
    .summary = "Compare the store, the fabrics, the agents and Slurm",
    .examples = "  hotgres reconcile --dry-run\n"
                "  hotgres reconcile --json | jq .total",
    .options =
        (const GOptionEntry[]){
            {"dry-run", 'n', 0, G_OPTION_ARG_NONE, &dry_run,
             "Only show the differences", nullptr},
            {},
        },
    .run = run_reconcile,
};

const struct cli_command fence_command = {
    .name = "fence",
    .arguments = "NODES",
    .summary = "Declare that nodes are off, and take their devices",
    .examples = "  hotgres fence n3\n"
                "  hotgres fence --dry-run n[3-4]",
    .options =
        (const GOptionEntry[]){
            CLI_FLAG("dry-run", 'n', &dry_run, "Only show what would be done"),
            {},
        },
    .run = run_fence,
};
