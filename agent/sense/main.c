/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres-sensor, which the agent of a lender starts. It answers each line of
 * JSON on its input with one, and ends with that input. It decides nothing.
 *
 * usage: hotgres-sensor logins|usage [ROOT] */
#include <glib-unix.h>

#include "agent/sense/logins.h"
#include "agent/usage.h"
#include "common/net.h"
#include "daemon/channel.h"

static GDBusConnection *bus;
static uid_t owner;
static guint look;

static json_t *read_question(void)
{
    g_autofree char *line = nullptr;
    size_t size = 0;

    if (getline(&line, &size, stdin) < 0)
        exit(EXIT_SUCCESS);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): blind to g_autofree */
    return json_loads(line, 0, nullptr);
}

static void answer(json_t *message)
{
    g_autofree char *text = json_dumps(message, JSON_COMPACT);

    json_decref(message);
    puts(text ? text : "{}");
    fflush(stdout);
}

static gboolean tell_logins(void *unused);

static void on_signal(GDBusConnection *, const char *, const char *,
                      const char *, const char *, GVariant *, void *)
{
    if (!look)
        look =
            g_idle_add_full(G_PRIORITY_DEFAULT, tell_logins, nullptr, nullptr);
}

static gboolean tell_logins(void *)
{
    g_autoptr(GError) error = nullptr;

    g_clear_handle_id(&look, g_source_remove);
    if (!bus)
        bus = logins_connect(on_signal, &error);
    const int count = bus ? logins_count(bus, owner, &error) : -1;
    answer(json_pack("{s:o}", "sessions",
                     error ? json_sprintf("ask logind: %s", error->message)
                           : json_integer(count)));
    return G_SOURCE_REMOVE;
}

static gboolean on_question(int, GIOCondition, void *)
{
    g_autoptr(json_t) question = read_question();

    owner = (uid_t)json_integer_value(json_object_get(question, "owner"));
    tell_logins(nullptr);
    return G_SOURCE_CONTINUE;
}

[[noreturn]] static void serve_logins(void)
{
    /* A question that waited in a buffer would not wake the loop. */
    setvbuf(stdin, nullptr, _IONBF, 0);
    g_unix_fd_add(STDIN_FILENO, G_IO_IN | G_IO_HUP, on_question, nullptr);
    for (;;)
        g_main_context_iteration(nullptr, TRUE);
}

[[noreturn]] static void serve_usage(const char *root)
{
    struct usage last = {};

    for (;;) {
        g_autoptr(json_t) question = read_question();

        answer(usage_measure(&last, root, question, net_now()));
    }
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "logins") == 0)
        serve_logins();
    if (argc > 1 && strcmp(argv[1], "usage") == 0)
        serve_usage(argc > 2 ? argv[2] : "");
    fputs("hotgres-sensor is for hotgres-agent(8) to run\n", stderr);
    return 2;
}
