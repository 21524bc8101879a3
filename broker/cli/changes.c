/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The commands that change devices. Every name is checked before anything
 * changes. The devices are then changed in turn, up to the first refusal. */
#include <string.h>

#include "broker/cli/formats.h"
#include "broker/cli/records.h"
#include "broker/cli/words.h"

enum {
    LOOK_MS = 500,
    DEVICE_MS = 10, /* more for each, to keep within a user's rate */
    CHANGES_MAX = 1024,
};

static struct filter filter;
static char *reason, *timeout;
static gboolean dry_run, waits, unplug;

/* One command's work. */
struct change {
    struct cli *cli;
    const char *op;
    const char *node; /* or NULL */
    json_t *devices;  /* as they were when last heard of */
    json_t *plan;
};

static void tell_state(const json_t *device)
{
    const char *host = record_text(device, "host");
    const char *pin = record_text(device, "pin");

    output_line(stdout, "%s is %s%s%s%s%s", record_text(device, "name"),
                record_text(device, "state"), host ? " on " : "",
                host ? host : "", pin ? ", pinned to " : "", pin ? pin : "");
    fflush(stdout);
}

G_GNUC_PRINTF(2, 3)
static void plan(const struct change *change, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    json_array_append_new(change->plan, json_vsprintf(format, args));
    va_end(args);
}

static void plan_moves(const struct change *change, const json_t *done)
{
    const json_t *device = json_object_get(done, "device");
    const char *name = record_text(device, "name");
    const char *host = record_text(device, "host");
    const char *target = strcmp(change->op, "resume") == 0
                             ? record_text(device, "pin")
                             : change->node;
    const bool moves = target ? g_strcmp0(host, target) != 0 : unplug && host;

    if (strcmp(change->op, "move") != 0)
        plan(change, "%s %s%s%s", change->op, name, change->node ? " to " : "",
             change->node ? change->node : "");
    else if (!moves)
        plan(change, "leave %s on %s", name, host);
    if ((moves || waits) && record_is_leased(device))
        plan(change, "wait for the job that has %s", name);
    if (moves && host)
        plan(change, "unplug %s from %s", name, host);
    if (record_text(done, "displaces"))
        plan(change, "unplug %s from %s, to make room",
             record_text(done, "displaces"), target);
    if (moves && target)
        plan(change, "plug %s into %s", name, target);
}

static bool change_one(const struct change *change, size_t index,
                       GError **error)
{
    const struct conf_broker *broker = &change->cli->conf->broker;
    const int seconds =
        CLIENT_PATIENCE +
        (change->node ? broker->detach_timeout + broker->attach_timeout : 0);
    json_t *request =
        json_pack("{ss ss? ss* ss* so* so*}", "op", change->op, "device",
                  record_text(json_array_get(change->devices, index), "name"),
                  "node", change->node, "reason", reason, "dry_run",
                  dry_run ? json_true() : nullptr, "unplug",
                  unplug ? json_true() : nullptr);
    g_autoptr(json_t) done =
        client_ask(change->cli, request, "done", seconds, error);
    json_t *device = json_object_get(done, "device");

    if (!done)
        return false;
    if (!record_text(device, "name") || !record_text(device, "state"))
        return cli_fail(error, CLI_FAILED, "the broker sent no device");
    json_array_set(change->devices, index, device);
    if (dry_run)
        plan_moves(change, done);
    return true;
}

static bool is_out(const json_t *device)
{
    return !record_is_leased(device) &&
           !(unplug && record_text(device, "host"));
}

/* Reads a device's record again, and has it unplugged once its job has gone. */
static bool look_again(const struct change *change, size_t index,
                       GError **error)
{
    const json_t *old = json_array_get(change->devices, index);
    g_autoptr(json_t) found =
        records_named(change->cli, record_text(old, "name"), error);
    json_t *device = json_array_get(found, 0);

    if (!found)
        return false;
    json_array_set(change->devices, index, device);
    if (record_is(device, "state", "free") ||
        record_is(device, "state", "warm"))
        return cli_fail(error, CLI_FAILED, "%s has been resumed",
                        record_text(device, "name"));
    return is_out(device) || record_is_leased(device) ||
           change_one(change, index, error);
}

/* NULL once nothing is left to wait for. */
static char *progress(const json_t *devices)
{
    g_autoptr(json_t) left = json_array();
    g_autoptr(json_t) jobs = json_array();

    FOR_JSON (device, devices) {
        if (!is_out(device))
            json_array_append(left, json_object_get(device, "name"));
        FOR_JSON (job, json_object_get(device, "jobs"))
            list_add(jobs, job);
    }
    if (json_array_size(left) == 0)
        return nullptr;
    g_autofree char *names = words_fold(left);
    g_autofree char *ids = output_text(jobs);
    const bool busy = json_array_size(jobs) > 0;
    return g_strdup_printf("%zu of %zu done; waiting for %s%s%s",
                           json_array_size(devices) - json_array_size(left),
                           json_array_size(devices), names,
                           busy ? ", in job " : "", busy ? ids : "");
}

static bool wait_until_out(const struct change *change, int seconds,
                           GError **error)
{
    const int64_t began = g_get_monotonic_time();
    g_autofree char *told = nullptr;

    for (char *news = nullptr; (news = progress(change->devices));) {
        if (g_strcmp0(news, told) != 0)
            output_line(stderr, "%s", news);
        g_free(told);
        told = news;
        if (seconds &&
            g_get_monotonic_time() - began >= (int64_t)seconds * G_USEC_PER_SEC)
            return cli_fail(error, CLI_FAILED,
                            "the time is up; the devices stay drained");
        g_usleep((LOOK_MS + DEVICE_MS * json_array_size(change->devices)) *
                 1000);
        if (!client_open(change->cli, error))
            return false;
        for (size_t i = 0; i < json_array_size(change->devices); i++)
            if (!is_out(json_array_get(change->devices, i)) &&
                !look_again(change, i, error))
                return false;
    }
    return true;
}

static void print_outcome(const struct change *change)
{
    g_autoptr(json_t) document =
        json_pack("{sO sO*}", "devices", change->devices, "plan",
                  dry_run ? change->plan : nullptr);

    if (change->cli->json) {
        output_json(document);
        return;
    }
    FOR_JSON (step, change->plan)
        output_line(stdout, "would %s", json_string_value(step));
    FOR_JSON (device, change->devices)
        if (waits && !dry_run)
            tell_state(device);
}

static bool change_all(const struct change *change, int seconds, GError **error)
{
    if (json_array_size(change->devices) > CHANGES_MAX)
        return cli_fail(error, CLI_USAGE, "change at most %d devices at a time",
                        CHANGES_MAX);
    for (size_t i = 0; i < json_array_size(change->devices); i++) {
        if (!change_one(change, i, error))
            return false;
        if (!change->cli->json && !dry_run && !waits)
            tell_state(json_array_get(change->devices, i));
    }
    if (waits && !dry_run && !wait_until_out(change, seconds, error))
        return false;
    print_outcome(change);
    return true;
}

static bool run_change(struct cli *cli, const char *op, GError **error)
{
    const char *names = cli->arguments[0];
    const char *node = names ? cli->arguments[1] : nullptr;
    g_auto(GStrv) nodes = nullptr;
    int seconds = 0;

    if (!names == !filter.enclosures)
        return cli_fail(error, CLI_USAGE,
                        "%s takes either DEVICES or --enclosure", op);
    if (reason && !g_utf8_validate(reason, -1, nullptr))
        return cli_fail(error, CLI_USAGE, "the reason is not UTF-8");
    if ((timeout && !words_duration(timeout, &seconds, error)) ||
        !client_open(cli, error) ||
        (node && !(nodes = words_nodes(cli->conf, node, error))))
        return false;
    if (nodes && nodes[1])
        return cli_fail(error, CLI_USAGE, "%s takes one node", op);
    g_autoptr(json_t) steps = json_array();
    g_autoptr(json_t) devices = names ? records_named(cli, names, error)
                                      : records_matching(cli, &filter, error);
    const struct change change = {cli, op, nodes ? *nodes : nullptr, devices,
                                  steps};
    return devices && change_all(&change, seconds, error);
}

bool change_quietly(struct cli *cli, const char *op, const char *device,
                    const char *node, const char *why, GError **error)
{
    if (!client_open(cli, error))
        return false;
    g_autoptr(json_t) devices = json_pack("[{ss}]", "name", device);
    const struct change change = {cli, op, node, devices, nullptr};
    reason = (char *)why;
    unplug = strcmp(op, "drain") == 0;
    return change_one(&change, 0, error) &&
           (!unplug ||
            wait_until_out(&change,
                           cli->conf->broker.detach_timeout + CLIENT_PATIENCE,
                           error));
}

static bool run_drain(struct cli *cli, GError **error)
{
    if (!reason || !*g_strstrip(reason))
        return cli_fail(error, CLI_USAGE, "drain needs --reason=TEXT");
    waits = waits || unplug || timeout;
    return run_change(cli, "drain", error);
}

static bool run_resume(struct cli *cli, GError **error)
{
    return run_change(cli, "resume", error);
}

static bool run_move(struct cli *cli, GError **error)
{
    return run_change(cli, "move", error);
}

static bool run_pin(struct cli *cli, GError **error)
{
    return run_change(cli, "pin", error);
}

static bool run_unpin(struct cli *cli, GError **error)
{
    return run_change(cli, "unpin", error);
}

#define CHANGE_OPTIONS                                                         \
    CLI_TEXT("reason", 'r', &reason, "Why; every user can read it", "TEXT"),   \
        CLI_FLAG("dry-run", 'n', &dry_run, "Only say what would be done")
#define ENCLOSURE_OPTION                                                       \
    CLI_TEXT("enclosure", 'e', &filter.enclosures,                             \
             "All the devices of these enclosures", "NAMES")

static const GOptionEntry change_options[] = {CHANGE_OPTIONS, {}};
static const GOptionEntry resume_options[] = {
    CHANGE_OPTIONS, ENCLOSURE_OPTION, {}};
static const GOptionEntry drain_options[] = {
    CHANGE_OPTIONS,
    ENCLOSURE_OPTION,
    CLI_FLAG("wait", 'W', &waits, "Return once no job has them"),
    CLI_FLAG("unplug", 0, &unplug, "Wait, and take them out of their nodes"),
    CLI_TEXT("timeout", 0, &timeout, "Wait at most this long", "TIME"),
    {},
};

const struct cli_command drain_command = {
    .name = "drain",
    .arguments = "[DEVICES]",
    .summary = "Give devices to no new job",
    .examples = "  hotgres drain gpu3 --reason='fan noise'\n"
                "  hotgres drain -e U000001 --unplug --timeout=2:00:00 -r PSU",
    .options = drain_options,
    .run = run_drain,
};

const struct cli_command resume_command = {
    .name = "resume",
    .arguments = "[DEVICES]",
    .summary = "Return drained or failed devices to the pool",
    .examples = "  hotgres resume 'gpu[2-3]'\n"
                "  hotgres resume --enclosure=U000001",
    .options = resume_options,
    .run = run_resume,
};

const struct cli_command move_command = {
    .name = "move",
    .arguments = "DEVICES NODE",
    .summary = "Plug idle devices into a node",
    .examples = "  hotgres move gpu3 n2\n"
                "  hotgres move 'gpu[0-3]' n2 --dry-run",
    .options = change_options,
    .run = run_move,
};

const struct cli_command pin_command = {
    .name = "pin",
    .arguments = "DEVICES NODE",
    .summary = "Keep devices on a node, for its jobs alone",
    .examples = "  hotgres pin gpu3 n2 --reason='driver trial'",
    .options = change_options,
    .run = run_pin,
};

const struct cli_command unpin_command = {
    .name = "unpin",
    .arguments = "DEVICES",
    .summary = "Let pinned devices move again",
    .examples = "  hotgres unpin gpu3",
    .options = change_options,
    .run = run_unpin,
};
