/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres circuits: the jobs' virtual circuits, or the cables that they take.
 */
#include "broker/cli/formats.h"
#include "broker/cli/queue.h"
#include "broker/cli/records.h"
#include "common/rate.h"

static gboolean cables;

static char *format_rate(const json_t *value)
{
    const json_int_t rate = json_integer_value(value);

    return g_strdup(rate ? rate_format(rate).text : "-");
}

static char *format_programmed(const json_t *value)
{
    return g_strdup(json_is_true(value) ? "programmed" : "unconfirmed");
}

static const struct column circuit_columns[] = {
    {"JOB", "job", SCOLS_FL_RIGHT, nullptr},
    {"DEVICES", "indices", 0, nullptr},
    {"RATE", "rate", SCOLS_FL_RIGHT, format_rate},
    {"STATE", "programmed", 0, format_programmed},
    {"PORTS", "ports", 0, nullptr},
    {"ADDRESSES", "addresses", 0, nullptr},
    {"PATH", "path", 0, nullptr},
    {},
};

static const struct column cable_columns[] = {
    {"CABLE", "ends", 0, nullptr},
    {"BANDWIDTH", "bandwidth", SCOLS_FL_RIGHT, format_rate},
    {"RESERVED", "reserved", SCOLS_FL_RIGHT, format_rate},
    {"CIRCUITS", "circuits", SCOLS_FL_RIGHT, nullptr},
    {"PROBLEM", "problem", SCOLS_FL_NOEXTREMES, nullptr},
    {},
};

static bool run_circuits(struct cli *cli, GError **error)
{
    const char *op = cables ? "cables" : "circuits";
    const char *word = cli->arguments[0];
    json_int_t job = 0;

    if (word && cables)
        return cli_fail(error, CLI_USAGE, "--cables takes no job");
    if ((word && !queue_number(word, &job, error)) || !client_open(cli, error))
        return false;
    g_autoptr(json_t) records =
        client_gather(cli,
                      json_pack("{s:s, s:o*}", "op", op, "job",
                                word ? json_integer(job) : nullptr),
                      op, nullptr, error);
    if (records)
        format_list(cli->json, op, cables ? cable_columns : circuit_columns,
                    records);
    return records;
}

const struct cli_command circuits_command = {
    .name = "circuits",
    .arguments = "[JOB]",
    .summary = "List the virtual circuits, or their cables",
    .examples = "  hotgres circuits 42\n"
                "  hotgres circuits --cables",
    .options =
        (const GOptionEntry[]){
            CLI_FLAG("cables", 0, &cables,
                     "Show each cable's bandwidth, and what is reserved"),
            {},
        },
    .run = run_circuits,
};
