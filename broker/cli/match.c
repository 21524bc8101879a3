/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres match and set. The broker evaluates a preview just as it does a job's
 * wishes. */
#include "broker/cli/formats.h"
#include "broker/cli/records.h"
#include "broker/cli/words.h"
#include "common/attribute.h"
#include "common/wishes.h"

enum {
    MATCHES_MAX = 1000
};

static char *rank;
static gboolean count_only, dry_run;

static const struct column match_columns[] = {
    {"RANK", "rank", 0, nullptr},
    {"NAME", "name", 0, nullptr},
    {"TYPE", "type", 0, nullptr},
    {"STATE", "state", 0, nullptr},
    {"HOST", "host", 0, nullptr},
    {"ATTRIBUTES", "attributes", SCOLS_FL_NOEXTREMES, format_attributes},
    {},
};

static void take_matches(void *answer, json_t *part)
{
    json_array_extend(record_list(answer, "devices"),
                      json_object_get(part, "matches"));
    json_object_set(answer, "total", json_object_get(part, "total"));
}

static bool run_match(struct cli *cli, GError **error)
{
    if (rank && !g_utf8_validate(rank, -1, nullptr))
        return cli_fail(error, CLI_USAGE, "the rank is not UTF-8");
    g_autoptr(json_t) answer = json_object();
    g_autoptr(json_t) request = json_pack(
        "{ss si s{ss ss*}}", "op", "match", "first",
        count_only ? 0 : MATCHES_MAX, "wishes", wish_options[WISH_REQUIRE].name,
        cli->arguments[0], wish_options[WISH_RANK].name, rank);

    if (json_dumpb(request, nullptr, 0, 0) > WISHES_MAX)
        return cli_fail(error, CLI_FAILED, "the expression is too long");
    if (!client_open(cli, error) ||
        !client_ask_parts(cli, json_incref(request), "matches", take_matches,
                          answer, error))
        return false;
    json_t *devices = record_list(answer, "devices");
    const json_int_t total = record_number(answer, "total");
    if (cli->json)
        output_json(answer);
    else if (count_only)
        printf("%lld\n", total);
    else
        format_list(false, "devices", match_columns + !rank, devices);
    if (!cli->json && !count_only && total > MATCHES_MAX)
        printf("and %lld more\n", total - MATCHES_MAX);
    return true;
}

static json_t *read_settings(const char *text, GError **error)
{
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    g_autoptr(json_t) settings = json_object();
    struct err err;

    for (char **item = items; *item; item++)
        if (!attribute_parse(settings, *item, &err)) {
            cli_fail(error, CLI_USAGE, "%s: %s", *item, err.text);
            return nullptr;
        }
    return g_steal_pointer(&settings);
}

/* Replaces each record by the one that the broker answers with. */
static bool set_all(struct cli *cli, json_t *devices, json_t *settings,
                    GError **error)
{
    FOR_JSON (device, devices) {
        g_autoptr(json_t) done =
            client_ask(cli,
                       json_pack("{ss ss? sO sb}", "op", "set", "device",
                                 record_text(device, "name"), "attributes",
                                 settings, "dry_run", dry_run),
                       "done", CLIENT_PATIENCE, error);

        if (!done)
            return false;
        json_array_set(devices, device_index, json_object_get(done, "device"));
    }
    return true;
}

static bool run_set(struct cli *cli, GError **error)
{
    g_autoptr(json_t) settings = read_settings(cli->arguments[1], error);
    g_autoptr(json_t) devices =
        settings && client_open(cli, error)
            ? records_named(cli, cli->arguments[0], error)
            : nullptr;

    if (!devices || !set_all(cli, devices, settings, error))
        return false;
    format_list(cli->json, "devices", match_columns + 1, devices);
    return true;
}

static const GOptionEntry match_options[] = {
    CLI_TEXT("rank", 'r', &rank, "Put the highest of this first", "EXPR"),
    CLI_FLAG("count", 'c', &count_only, "Print only how many match"),
    {},
};

static const GOptionEntry set_options[] = {
    CLI_FLAG("dry-run", 'n', &dry_run, "Check, and change nothing"),
    {},
};

const struct cli_command match_command = {
    .name = "match",
    .arguments = "EXPR",
    .summary = "List the devices that meet a --gpu-require",
    .examples = "  hotgres match \"vram_gb >= 40 and type == 'a100'\"\n"
                "  hotgres match true --rank=gflops",
    .options = match_options,
    .run = run_match,
};

const struct cli_command set_command = {
    .name = "set",
    .arguments = "DEVICES ATTRIBUTES",
    .summary = "Give devices attributes that jobs can ask for",
    .examples = "  hotgres set 'gpu[0-3]' rack=a7,cooled=true\n"
                "  hotgres set gpu3 rack=",
    .options = set_options,
    .run = run_set,
};
