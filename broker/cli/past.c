/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres history and usage. Both say so when the answer is cut short by what
 * the broker still has. */
#include <string.h>

#include "broker/cli/formats.h"
#include "broker/cli/queue.h"
#include "broker/cli/records.h"
#include "broker/cli/words.h"

enum {
    LAST_MAX = 10000,
    REQUEST_MAX = 8000, /* bytes; the broker hangs up on a user's longer one */
    USAGE_SECONDS = 30 * 86400,
};

static char *start, *end, *user, *nodes, *accounts, *by;
static int last = 100;

static bool add_number(json_t *request, const char *key, const char *text,
                       bool (*read)(const char *, json_int_t *, GError **),
                       GError **error)
{
    json_int_t number = 0;

    return !text ||
           (read(text, &number, error) &&
            json_object_set_new(request, key, json_integer(number)) == 0);
}

static bool add_period(json_t *request, GError **error)
{
    return add_number(request, "start", start, words_time, error) &&
           add_number(request, "end", end, words_time, error) &&
           (!end ||
            record_number(request, "start") < record_number(request, "end") ||
            cli_fail(error, CLI_USAGE, "the end must be after the start"));
}

static void warn_of_horizon(const json_t *request, json_int_t horizon)
{
    g_autoptr(json_t) value = json_integer(horizon);
    g_autofree char *time = format_time(value);

    if (horizon > record_number(request, "start"))
        output_line(stderr, "hotgres: history_limit has dropped all before %s",
                    time);
}

/* A number or an id such as 42_7 is a job, and any other word names devices. */
static bool add_subject(struct cli *cli, json_t *request, GError **error)
{
    const char *word = cli->arguments[0];

    if (!word || !word[strspn(word, "0123456789")] || queue_is_id(word))
        return add_number(request, "job", word, queue_number, error);
    g_autoptr(json_t) devices = records_named(cli, word, error);
    FOR_JSON (device, devices)
        json_array_append(record_list(request, "devices"),
                          json_object_get(device, "name"));
    return devices;
}

static bool run_history(struct cli *cli, GError **error)
{
    g_autoptr(json_t) request =
        json_pack("{ss si}", "op", "history", "last", last);
    g_auto(GStrv) names = nullptr;
    json_int_t horizon = 0;

    if (last < 1 || last > LAST_MAX)
        return cli_fail(error, CLI_USAGE, "--last is from 1 to %d", LAST_MAX);
    if (!add_period(request, error) ||
        !add_number(request, "uid", user, words_user, error) ||
        !client_open(cli, error) || !add_subject(cli, request, error) ||
        (nodes && !(names = words_nodes(cli->conf, nodes, error))))
        return false;
    if (names)
        json_object_set_new(request, "nodes", list_of(names));
    if (json_dumpb(request, nullptr, 0, JSON_COMPACT) > REQUEST_MAX)
        return cli_fail(error, CLI_USAGE, "name fewer devices or nodes");
    g_autoptr(json_t) events =
        client_gather(cli, json_incref(request), "events", &horizon, error);
    if (!events)
        return false;
    if ((int)json_array_size(events) < last)
        warn_of_horizon(request, horizon);
    else if (!cli->json)
        output_line(stderr, "hotgres: these are the last %d; see --last", last);
    format_list(cli->json, "events", event_columns, events);
    return true;
}

static char *format_hours(const json_t *seconds)
{
    return g_strdup_printf("%.2f", json_number_value(seconds) / 3600);
}

static const struct column usage_columns[] = {
    {"USER", "uid", 0, format_users},
    {"ACCOUNT", "account", 0, nullptr},
    {"TYPE", "type", 0, nullptr},
    {"JOBS", "jobs", SCOLS_FL_RIGHT, nullptr},
    {"DEVICE-TIME", "seconds", SCOLS_FL_RIGHT, format_duration},
    {"DEVICE-HOURS", "seconds", SCOLS_FL_RIGHT, format_hours},
    {},
};

static int compare_seconds(const void *left, const void *right)
{
    const json_int_t a = record_number(left, "seconds");
    const json_int_t b = record_number(right, "seconds");

    return (a < b) - (a > b);
}

/* Sums the shares that differ only in the dropped field, which may be NULL.
 * The largest comes first. */
static json_t *sum_up(const json_t *shares, const char *dropped)
{
    static const char *const sums[] = {"jobs", "seconds"};
    g_autoptr(json_t) groups = json_object();
    g_autoptr(GList) rows = nullptr;
    json_t *sorted = json_array();

    FOR_JSON (share, shares) {
        if (dropped)
            json_object_set(share, dropped, json_null());
        g_autoptr(json_t) fields = json_pack(
            "[O? O? O?]", json_object_get(share, "uid"),
            json_object_get(share, "account"), json_object_get(share, "type"));
        g_autofree char *key = json_dumps(fields, 0);
        json_t *row = json_object_get(groups, key);

        for (size_t i = 0; row && i < G_N_ELEMENTS(sums); i++)
            json_integer_set(json_object_get(row, sums[i]),
                             record_number(row, sums[i]) +
                                 record_number(share, sums[i]));
        if (!row && json_object_set(groups, key, share) == 0)
            rows = g_list_prepend(rows, share);
    }
    rows = g_list_sort(rows, compare_seconds);
    for (const GList *row = rows; row; row = row->next)
        json_array_append(sorted, row->data);
    return sorted;
}

static bool run_usage(struct cli *cli, GError **error)
{
    static const char *const groupings[] = {"both", "user", "account", nullptr};
    static const char *const dropped[] = {nullptr, "account", "uid"};
    const int grouping =
        by ? words_find(error, CLI_USAGE, "grouping", by, groupings) : 0;
    g_autoptr(json_t) request = json_pack("{ss}", "op", "usage");
    g_auto(GStrv) names = accounts ? g_strsplit(accounts, ",", -1) : nullptr;
    json_int_t uid = 0;
    json_int_t horizon = 0;

    if (grouping < 0 || !add_period(request, error) ||
        (user && !words_user(user, &uid, error)) || !client_open(cli, error))
        return false;
    if (!start)
        json_object_set_new(
            request, "start",
            json_integer((end ? record_number(request, "end") : time(nullptr)) -
                         USAGE_SECONDS));
    g_autoptr(json_t) shares =
        client_gather(cli, json_incref(request), "shares", &horizon, error);
    g_autoptr(json_t) chosen = json_array();
    if (!shares)
        return false;
    FOR_JSON (share, shares)
        if ((!user || record_number(share, "uid") == uid) &&
            (!names || (record_text(share, "account") &&
                        g_strv_contains((const char **)names,
                                        record_text(share, "account")))))
            json_array_append(chosen, share);
    g_autoptr(json_t) rows = sum_up(chosen, dropped[grouping]);
    warn_of_horizon(request, horizon);
    format_list(cli->json, "shares", usage_columns, rows);
    return true;
}

#define PAST_OPTIONS                                                           \
    CLI_TEXT("starttime", 'S', &start, "From this time on", "TIME"),           \
        CLI_TEXT("endtime", 'E', &end, "Before this time", "TIME"),            \
        CLI_TEXT("user", 'u', &user, "Of this user", "USER")

static const GOptionEntry history_options[] = {
    PAST_OPTIONS,
    CLI_TEXT("nodelist", 'w', &nodes, "On these nodes", "NODES"),
    {"last", 'n', 0, G_OPTION_ARG_INT, &last, "This many events (100)", "N"},
    {},
};

const struct cli_command history_command = {
    .name = "history",
    .arguments = "[DEVICES|JOB]",
    .summary = "Show who did what to which device, and why",
    .examples = "  hotgres history gpu3\n"
                "  hotgres history 42\n"
                "  hotgres history -w 'n[1-2]' -S now-2hours",
    .options = history_options,
    .run = run_history,
};

static const GOptionEntry usage_options[] = {
    PAST_OPTIONS,
    CLI_TEXT("account", 'A', &accounts, "Of these accounts", "ACCOUNTS"),
    CLI_TEXT("by", 0, &by, "Sum by user, account or both", "WHAT"),
    {},
};

const struct cli_command usage_command = {
    .name = "usage",
    .arguments = "",
    .summary = "Sum up device time by user and account, over 30 days",
    .examples = "  hotgres usage\n"
                "  hotgres usage --by=account -S now-7days",
    .options = usage_options,
    .run = run_usage,
};
