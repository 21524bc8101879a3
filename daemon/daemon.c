/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A daemon stays in the foreground and logs one line per message to stderr,
 * whatever text the message quotes. */
#include "daemon/daemon.h"

#include <signal.h>
#include <stdlib.h>

#include "hotgres-config.h"

static gboolean verbose;

static void write_log(const char *, GLogLevelFlags level, const char *message,
                      void *)
{
    if ((level & G_LOG_LEVEL_DEBUG) && !verbose)
        return;
    const bool serious = level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL |
                                  G_LOG_LEVEL_WARNING);
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%FT%T.%f");
    g_autofree char *text = g_strescape(message, "\"");

    fprintf(stderr, "[%.23s] %s%s\n", time, serious ? "error: " : "", text);
}

struct conf *daemon_start(int argc, char **argv, const char *summary,
                          const GOptionEntry *entries)
{
    g_autoptr(GOptionContext) options = g_option_context_new(nullptr);
    g_autoptr(GError) error = nullptr;
    g_autofree char *path = nullptr;
    gboolean version = FALSE;
    struct err err;
    const GOptionEntry common[] = {
        {"config", 'f', 0, G_OPTION_ARG_FILENAME, &path,
         "Read FILE instead of the installed hotgres.conf", "FILE"},
        {"verbose", 'v', 0, G_OPTION_ARG_NONE, &verbose, "Log more", nullptr},
        {"version", 'V', 0, G_OPTION_ARG_NONE, &version, "Print the version",
         nullptr},
        {},
    };

    service_begin(argv);
    g_option_context_set_summary(options, summary);
    g_option_context_add_main_entries(options, common, nullptr);
    if (entries)
        g_option_context_add_main_entries(options, entries, nullptr);
    if (!g_option_context_parse(options, &argc, &argv, &error) || argc > 1) {
        fprintf(stderr, "%s: %s\n", g_get_prgname(),
                error ? error->message : "takes no arguments; see --help");
        exit(2);
    }
    if (version) {
        printf("%s %s\n", g_get_prgname(), PACKAGE_VERSION);
        exit(0);
    }
    g_log_set_default_handler(write_log, nullptr);
    signal(SIGPIPE, SIG_IGN);
    struct conf *conf = service_load(path, &err);
    if (!conf) {
        fprintf(stderr, "%s: %s\n", g_get_prgname(), err.text);
        exit(service_end(false));
    }
    return conf;
}

void daemon_run(void)
{
    service_run();
}
