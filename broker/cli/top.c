/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres top: the pool, its nodes and the latest events, again and again. It
 * sets no mode of the terminal, so however it ends there is nothing to undo. */
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "broker/cli/formats.h"
#include "broker/cli/records.h"
#include "broker/cli/words.h"
#include "common/paths.h"

enum {
    EVENTS = 5,
    FRAME_LINES = 10, /* headings, gaps and the cursor's line */
    DELAY_MAX = 3600,
};

static double delay = 2;
static int frames;

/* One sign for each device. */
static char *format_bar(const json_t *states)
{
    static const char *const signs[][2] = {
        {"busy", "#"},      {"owned", "#"},     {"warm", "o"},
        {"attaching", ">"}, {"detaching", "<"}, {"drained", "-"},
        {"failed", "X"}};
    GString *bar = g_string_new(nullptr);

    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        for (json_int_t n = MIN(record_number(states, signs[i][0]), SLOT_MAX);
             n > 0; n--)
            g_string_append(bar, signs[i][1]);
    return g_string_free(bar, false);
}

static const struct column node_columns[] = {
    {"NODE", "node", 0, nullptr},
    {"LOAD", "states", 0, format_bar},
    {"STATES", "states", 0, format_states},
    {"DEVICES", "devices", SCOLS_FL_NOEXTREMES, words_fold},
    {"JOBS", "jobs", SCOLS_FL_NOEXTREMES, nullptr},
    {"USERS", "uids", SCOLS_FL_NOEXTREMES, format_users},
    {},
};

static void add_device(json_t *node, const json_t *device)
{
    json_t *states = json_object_get(node, "states");
    const char *state = record_text(device, "state");

    json_object_set_new(states, state,
                        json_integer(record_number(states, state) + 1));
    json_array_append(record_list(node, "devices"),
                      json_object_get(device, "name"));
    FOR_JSON (job, json_object_get(device, "jobs"))
        list_add(record_list(node, "jobs"), job);
    FOR_JSON (uid, json_object_get(device, "uids"))
        list_add(record_list(node, "uids"), uid);
}

static int compare_nodes(const void *left, const void *right)
{
    const json_int_t a = record_number(json_object_get(left, "states"), "busy");
    const json_int_t b =
        record_number(json_object_get(right, "states"), "busy");

    return a != b ? (int)(b - a)
                  : strverscmp(record_text(left, "node"),
                               record_text(right, "node"));
}

/* The nodes that have devices, the busiest first. */
static json_t *nodes_of(const json_t *devices)
{
    g_autoptr(json_t) by_name = json_object();
    g_autoptr(GList) nodes = nullptr;
    json_t *sorted = json_array();

    FOR_JSON (device, devices) {
        const char *host = record_text(device, "host");

        if (!host || !record_text(device, "state"))
            continue;
        if (!json_object_get(by_name, host)) {
            nodes = g_list_prepend(nodes, json_pack("{ss s{} s[] s[] s[]}",
                                                    "node", host, "states",
                                                    "devices", "jobs", "uids"));
            json_object_set_new(by_name, host, nodes->data);
        }
        add_device(json_object_get(by_name, host), device);
    }
    nodes = g_list_sort(nodes, compare_nodes);
    for (const GList *node = nodes; node; node = node->next)
        json_array_append(sorted, node->data);
    return sorted;
}

static json_t *read_frame(struct cli *cli, GError **error)
{
    g_autoptr(json_t) info =
        client_open(cli, error) ? client_info(cli, error) : nullptr;
    g_autoptr(json_t) devices = info ? records_all(cli, error) : nullptr;
    g_autoptr(json_t) events =
        devices
            ? client_gather(
                  cli, json_pack("{ss si}", "op", "history", "last", EVENTS),
                  "events", nullptr, error)
            : nullptr;

    return events ? json_pack("{sI sO so sO}", "time",
                              (json_int_t)time(nullptr), "info", info, "nodes",
                              nodes_of(devices), "events", events)
                  : nullptr;
}

static void print_heading(const json_t *frame)
{
    const json_t *info = json_object_get(frame, "info");
    const json_t *agents = json_object_get(info, "agents");
    const json_t *fabrics = json_object_get(info, "fabrics");
    g_autofree char *time = format_time(json_object_get(frame, "time"));
    size_t up = 0;

    FOR_JSON (fabric, fabrics)
        up += json_is_true(json_object_get(fabric, "up"));
    output_line(
        stdout, "%s   slurmctld %s   fabrics %zu/%zu up   agents %lld/%lld up",
        time, json_is_true(json_object_get(info, "controller")) ? "up" : "DOWN",
        up, json_array_size(fabrics), record_number(agents, "connected"),
        record_number(agents, "configured"));
}

/* On a screen, the nodes get the lines that the rest leaves. */
static void print_frame(json_t *frame, bool screen)
{
    const json_t *info = json_object_get(frame, "info");
    const json_t *types = json_object_get(info, "types");
    const json_t *waiting = json_object_get(info, "waiting");
    json_t *nodes = json_object_get(frame, "nodes");
    const size_t all = json_array_size(nodes);
    struct winsize size = {};

    if (screen && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row) {
        const int room =
            size.ws_row - FRAME_LINES - EVENTS - 1 -
            (int)(json_array_size(types) + json_array_size(waiting));

        while ((int)json_array_size(nodes) > MAX(room, 1))
            json_array_remove(nodes, json_array_size(nodes) - 1);
    }
    print_heading(frame);
    format_section(type_columns, types);
    format_section(waiting_columns, waiting);
    format_section(node_columns, nodes);
    if (json_array_size(nodes) < all)
        printf("and %zu more\n", all - json_array_size(nodes));
    format_section(event_columns, json_object_get(frame, "events"));
}

static bool run_top(struct cli *cli, GError **error)
{
    const bool screen = isatty(STDOUT_FILENO) && !cli->json &&
                        g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    const int count = frames ? frames : !screen;

    if (!(delay >= 0.1 && delay <= DELAY_MAX) || frames < 0)
        return cli_fail(error, CLI_USAGE,
                        "--delay is from 0.1 to %d, and --iterations positive",
                        DELAY_MAX);
    for (int done = 0; (!count || done < count) && !ferror(stdout); done++) {
        g_autoptr(GError) trouble = nullptr;

        if (done)
            g_usleep((gulong)(delay * G_USEC_PER_SEC));
        g_autoptr(json_t) frame =
            read_frame(cli, screen && done ? &trouble : error);
        if (!frame && !trouble)
            return false;
        fputs(screen ? "\033[H\033[J" : done && !cli->json ? "\n" : "", stdout);
        if (trouble)
            output_line(stdout, "%s", trouble->message);
        else if (cli->json)
            output_json(frame);
        else
            print_frame(frame, screen);
        fflush(stdout);
    }
    return true;
}

static const GOptionEntry options[] = {
    {"delay", 'd', 0, G_OPTION_ARG_DOUBLE, &delay, "Between frames (2)",
     "SECONDS"},
    {"iterations", 'n', 0, G_OPTION_ARG_INT, &frames,
     "Stop after N frames (1 in a pipe)", "N"},
    {},
};

const struct cli_command top_command = {
    .name = "top",
    .arguments = "",
    .summary = "Watch the pool, until Ctrl-C",
    .examples = "  hotgres top\n"
                "  hotgres top -d 10 -n 6 --json\n\n"
                "Load: # busy, o warm, > attaching, < detaching, - drained, "
                "X failed",
    .options = options,
    .run = run_top,
};
