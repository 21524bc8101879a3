/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres: finds the command, parses its line and turns its error into a
 * message and an exit status. Wrong usage is refused before anything is read
 * or sent. */
#include <errno.h>
#include <locale.h>
#include <string.h>

#include "broker/cli/cli.h"
#include "broker/cli/output.h"
#include "broker/cli/site/site.h"
#include "broker/cli/words.h"
#include "hotgres-config.h"

static const struct cli_command *const commands[] = {
    &info_command,      &list_command,    &show_command,     &why_command,
    &match_command,     &top_command,     &topology_command, &map_command,
    &history_command,   &usage_command,   &ping_command,     &drain_command,
    &resume_command,    &move_command,    &pin_command,      &unpin_command,
    &set_command,       &setup_command,   &check_command,    &selftest_command,
    &reconcile_command, &fence_command,   &backup_command,   &restore_command,
    &lend_command,      &reclaim_command, &bench_command,    &circuits_command,
};

G_DEFINE_QUARK(cli_error, cli_error)

bool cli_fail(GError **error, enum cli_status status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_propagate_error(error,
                      g_error_new_valist(CLI_ERROR, status, format, args));
    va_end(args);
    return false;
}

static char *overview(void)
{
    GString *text = g_string_new("Show and manage the pool of devices that "
                                 "Slurm's nodes share.\n\nCommands:");

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        g_autofree char *usage =
            g_strjoin(" ", commands[i]->name, commands[i]->arguments, nullptr);

        g_string_append_printf(text, "\n  %-24s%s", usage,
                               commands[i]->summary);
    }
    return g_string_free(text, false);
}

static bool parse(GOptionContext *context, struct cli *cli, char ***words,
                  GError **error)
{
    gboolean version = FALSE;
    g_autoptr(GError) wrong = nullptr;
    const GOptionEntry common[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &cli->json, "Print JSON", nullptr},
        {"config", 'f', 0, G_OPTION_ARG_FILENAME, &cli->conf_path,
         "Read FILE instead of the installed hotgres.conf", "FILE"},
        {"version", 'V', 0, G_OPTION_ARG_NONE, &version, "Print the version",
         nullptr},
        {},
    };

    g_option_context_add_main_entries(context, common, nullptr);
    if (!g_option_context_parse_strv(context, words, &wrong))
        return cli_fail(error, CLI_USAGE, "%s", wrong->message);
    if (version) {
        puts("hotgres " PACKAGE_VERSION);
        exit(CLI_DONE);
    }
    return true;
}

/* Takes the options before the command off the words. */
static const struct cli_command *find_command(struct cli *cli, char ***words,
                                              GError **error)
{
    g_autoptr(GOptionContext) context =
        g_option_context_new("COMMAND [ARGUMENT...]");
    g_autofree char *summary = overview();

    g_option_context_set_summary(context, summary);
    g_option_context_set_description(
        context, "Examples:\n"
                 "  hotgres list\n"
                 "  hotgres why 42\n"
                 "  hotgres drain gpu3 --reason='fan noise'\n"
                 "  hotgres move --help\n\n"
                 "Exit status: 0 done, 1 refused or failed, 2 wrong usage, "
                 "3 broker unreachable.");
    g_option_context_set_strict_posix(context, true);
    if (!parse(context, cli, words, error))
        return nullptr;
    const char *name = (*words)[1];
    const char *names[G_N_ELEMENTS(commands) + 1] = {};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        names[i] = commands[i]->name;
        if (g_strcmp0(names[i], name) == 0)
            return commands[i];
    }
    if (name)
        words_unknown(error, CLI_USAGE, "command", name, names);
    else
        cli_fail(error, CLI_USAGE, "a command is needed");
    return nullptr;
}

static bool check_arguments(const struct cli_command *command, char **given,
                            GError **error)
{
    g_auto(GStrv) wanted = g_strsplit(command->arguments, " ", -1);
    const guint count = g_strv_length(given);

    if (count > g_strv_length(wanted) ||
        (wanted[count] && *wanted[count] != '['))
        return cli_fail(error, CLI_USAGE, "%s takes %s", command->name,
                        *wanted ? command->arguments : "no arguments");
    for (size_t i = 0; given[i]; i++)
        if (!*given[i] || !g_utf8_validate(given[i], -1, nullptr))
            return cli_fail(error, CLI_USAGE, "%s is empty or not UTF-8",
                            wanted[i]);
    return true;
}

static bool run_command(const struct cli_command *command, struct cli *cli,
                        char ***words, GError **error)
{
    g_autoptr(GOptionContext) context =
        g_option_context_new(command->arguments);
    g_autofree char *name = g_strconcat("hotgres ", command->name, nullptr);
    g_autofree char *examples =
        g_strconcat("Examples:\n", command->examples, nullptr);

    g_set_prgname(name);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, examples);
    if (command->options)
        g_option_context_add_main_entries(context, command->options, nullptr);
    if (!parse(context, cli, words, error))
        return false;
    cli->arguments = *words + 2;
    if (g_strcmp0(*cli->arguments, "--") == 0)
        cli->arguments++;
    return check_arguments(command, cli->arguments, error) &&
           command->run(cli, error);
}

int main(int, char **argv)
{
    g_auto(GStrv) words = g_strdupv(argv);
    g_autoptr(GError) error = nullptr;
    struct cli cli = {};

    setlocale(LC_ALL, "");
    g_set_prgname("hotgres");
    const struct cli_command *command = find_command(&cli, &words, &error);
    if (command && run_command(command, &cli, &words, &error) &&
        (fflush(stdout) != 0 || ferror(stdout)))
        cli_fail(&error, CLI_FAILED, "cannot write the output: %s",
                 g_strerror(errno));
    wire_free(cli.wire);
    conf_free(cli.conf);
    g_free(cli.conf_path);
    if (!error)
        return CLI_DONE;
    output_line(stderr, "hotgres: %s", error->message);
    if (error->code == CLI_USAGE)
        fprintf(stderr, "Try '%s --help'.\n", g_get_prgname());
    return error->code;
}
