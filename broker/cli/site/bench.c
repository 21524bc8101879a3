/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres bench runs hotgres-gauge on each device as an ordinary job, one at a
 * time, since devices may share a link. The job itself can record nothing: this
 * command does, and the broker takes that only from an administrator. */
#include "broker/cli/formats.h"
#include "broker/cli/records.h"
#include "broker/cli/site/launch.h"
#include "broker/cli/site/site.h"

static const char gauge[] = PKGLIBEXECDIR "/hotgres-gauge";
static char *node;
static gboolean afresh, no_record;

static const GOptionEntry options[] = {
    CLI_TEXT("nodelist", 'w', &node, "Measure on this node", "NODE"),
    CLI_FLAG("afresh", 0, &afresh, "Forget each device's earlier best"),
    CLI_FLAG("no-record", 0, &no_record,
             "Only print the figures, as any user may"),
    LAUNCH_OPTIONS,
    {},
};

static const struct column columns[] = {
    {"NAME", "name", 0, nullptr},
    {"RESULT", "result", 0, nullptr},
    {"GFLOPS", "gflops", SCOLS_FL_RIGHT, nullptr},
    {"MEM_GBS", "mem_gbs", SCOLS_FL_RIGHT, nullptr},
    {"H2D_GBS", "h2d_gbs", SCOLS_FL_RIGHT, nullptr},
    {"D2H_GBS", "d2h_gbs", SCOLS_FL_RIGHT, nullptr},
    {"H2D_US", "h2d_us", SCOLS_FL_RIGHT, nullptr},
    {"D2H_US", "d2h_us", SCOLS_FL_RIGHT, nullptr},
    {"BY", "by", 0, nullptr},
    {"REASON", "reason", SCOLS_FL_NOEXTREMES, nullptr},
    {},
};

static void conclude(json_t *row, const char *result, const char *reason)
{
    json_object_update_new(
        row, json_pack("{ss ss?}", "result", result, "reason", reason));
}

/* A job outlasts an idle connection, so each request has a new one. */
static json_t *ask(struct cli *cli, json_t *request, const char *op,
                   GError **error)
{
    if (client_open(cli, error))
        return client_ask(cli, request, op, CLIENT_PATIENCE, error);
    json_decref(request);
    return nullptr;
}

static json_t *look_up(struct cli *cli, const json_t *row, GError **error)
{
    g_autoptr(json_t) answer = ask(
        cli,
        json_pack("{ss ss}", "op", "list", "name", record_text(row, "name")),
        "devices", error);

    return json_incref(json_array_get(json_object_get(answer, "devices"), 0));
}

static json_t *run_gauge(const json_t *device, char **problem)
{
    g_autofree char *gres =
        g_strdup_printf("--gres=gpu:%s:1", record_text(device, "type"));
    g_autofree char *which = g_strdup_printf("--gpu-require=name == '%s'",
                                             record_text(device, "name"));
    g_autofree char *where = g_strconcat("--nodelist=", node, nullptr);
    const char *const words[] = {where,        "--ntasks=1", gres,   which,
                                 "--gpu-lent", gauge,        nullptr};

    return launch_for_report("bench", node ? words : words + 1, problem);
}

static bool is_of(const json_t *report, const json_t *device)
{
    const char *uuid = record_text(device, "uuid");

    return record_is(report, "uuid", uuid ? uuid : record_text(device, "name"));
}

static bool record(struct cli *cli, const json_t *row, const json_t *report,
                   GError **error)
{
    json_t *request = json_pack("{ss ss sb}", "op", "bench", "device",
                                record_text(row, "name"), "afresh", afresh);

    json_object_update_missing(request, (json_t *)report);
    g_autoptr(json_t) done = ask(cli, request, "done", error);
    return done;
}

/* A device that was named is waited for, while it is on its way or in use. */
static bool is_worth_a_job(const json_t *device, bool named)
{
    static const char *const passing[] = {"busy", "attaching", "detaching",
                                          nullptr};
    const char *state = record_text(device, "state");

    return record_is(device, "state", "free") ||
           record_is(device, "state", "warm") ||
           (named && state && g_strv_contains(passing, state));
}

/* Only trouble with the broker is an error; the rest is the row's result. */
static bool measure(struct cli *cli, json_t *row, GError **error)
{
    g_autoptr(json_t) before = look_up(cli, row, error);
    g_autofree char *problem = nullptr;

    if (!before)
        return false;
    if (!is_worth_a_job(before, cli->arguments[0])) {
        problem = g_strconcat("it is ", record_text(before, "state"), nullptr);
        conclude(row, cli->arguments[0] ? "failed" : "skipped", problem);
        return true;
    }
    g_autoptr(json_t) report = run_gauge(before, &problem);
    g_autoptr(json_t) after = look_up(cli, row, error);
    if (!after)
        return false;
    if (!report || !is_of(report, after)) {
        conclude(row, "failed", report ? "the job got another GPU" : problem);
        return true;
    }
    const char *wrong = record_text(report, "wrong");
    conclude(row, wrong ? "failed" : "ok", wrong);
    json_object_set(row, "by", json_object_get(report, "by"));
    json_object_update(row, json_object_get(report, "figures"));
    return no_record || record(cli, row, report, error);
}

/* A later result may change a type's median, so this comes last. */
static bool take_verdict(struct cli *cli, json_t *row, GError **error)
{
    if (no_record || !record_is(row, "result", "ok"))
        return true;
    g_autoptr(json_t) device = look_up(cli, row, error);
    const char *verdict =
        record_text(json_object_get(device, "bench"), "degraded");

    if (verdict)
        conclude(row, "degraded", verdict);
    return device;
}

static json_t *choose_rows(struct cli *cli, GError **error)
{
    const char *names = cli->arguments[0];
    g_autoptr(json_t) devices =
        names ? records_named(cli, names, error) : records_all(cli, error);
    g_autoptr(json_t) rows = json_array();

    FOR_JSON (device, devices) {
        const char *name = record_text(device, "name");

        if (record_is(device, "class", "gpu")) {
            json_array_append_new(rows, json_pack("{ss}", "name", name));
        } else if (names) {
            cli_fail(error, CLI_FAILED, "%s is not a GPU", name);
            return nullptr;
        }
    }
    if (devices && json_array_size(rows) == 0)
        cli_fail(error, CLI_FAILED, "the pool has no GPU");
    return json_array_size(rows) ? g_steal_pointer(&rows) : nullptr;
}

static bool may_record(struct cli *cli, const json_t *row, GError **error)
{
    g_autoptr(json_t) done =
        ask(cli,
            json_pack("{ss ss sb}", "op", "bench", "device",
                      record_text(row, "name"), "dry_run", true),
            "done", error);

    if (!done)
        g_prefix_error(error, "cannot record figures (see --no-record): ");
    return done;
}

static bool run_bench(struct cli *cli, GError **error)
{
    size_t bad = 0, skipped = 0;

    if (launch_patience < 1)
        return cli_fail(error, CLI_USAGE, "--wait takes 1 or more");
    g_autoptr(json_t) rows =
        client_open(cli, error) ? choose_rows(cli, error) : nullptr;
    if (!rows ||
        (!no_record && !may_record(cli, json_array_get(rows, 0), error)))
        return false;
    FOR_JSON (row, rows)
        if (!measure(cli, row, error))
            return false;
    FOR_JSON (row, rows) {
        if (!take_verdict(cli, row, error))
            return false;
        if (record_is(row, "result", "skipped"))
            skipped++;
        else
            bad += !record_is(row, "result", "ok");
    }
    format_list(cli->json, "devices", columns, rows);
    if (skipped == json_array_size(rows))
        return cli_fail(error, CLI_FAILED, "no GPU is idle");
    return bad == 0 ||
           cli_fail(error, CLI_FAILED, "%zu of %zu GPUs failed or are degraded",
                    bad, json_array_size(rows) - skipped);
}

const struct cli_command bench_command = {
    .name = "bench",
    .arguments = "[DEVICES]",
    .summary = "Measure GPUs, all idle ones by default, and flag bad ones",
    .examples = "  hotgres bench\n"
                "  hotgres bench 'gpu[0-3]' -w n1\n"
                "  hotgres bench gpu3 --no-record",
    .options = options,
    .run = run_bench,
};
