/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres setup. It writes only with --write, and only once the whole plan
 * stands. A line that it replaces stays as a comment, so that --undo gives back
 * the site's own files, with whatever was changed in them since. */
#include <errno.h>
#include <gio/gio.h>
#include <string.h>
#include <sys/stat.h>

#include "broker/cli/client.h"
#include "broker/cli/output.h"
#include "broker/cli/site/findings.h"
#include "broker/cli/site/site.h"
#include "broker/cli/words.h"
#include "common/paths.h"

static struct draft draft;
static int slots = SLOTS_DEFAULT;
static gboolean writing, undoing;

static const GOptionEntry options[] = {
    {"url", 0, 0, G_OPTION_ARG_STRING, &draft.url,
     "Draft hotgres.conf from the fabric at URL", "URL"},
    {"driver", 0, 0, G_OPTION_ARG_STRING, &draft.driver,
     "Its driver, if the URL does not tell", "NAME"},
    {"user", 0, 0, G_OPTION_ARG_STRING, &draft.user, "Its login", "NAME"},
    {"password-file", 0, 0, G_OPTION_ARG_FILENAME, &draft.password_file,
     "That login's password", "FILE"},
    {"ca-file", 0, 0, G_OPTION_ARG_FILENAME, &draft.ca_file,
     "Certificates to trust for https", "FILE"},
    {"apply-url", 0, 0, G_OPTION_ARG_STRING, &draft.apply_url,
     "CDIM's layout apply service, if it is elsewhere", "URL"},
    {"dialect", 0, 0, G_OPTION_ARG_STRING, &draft.dialect,
     "How a Redfish service is changed", "NAME"},
    {"command", 0, 0, G_OPTION_ARG_FILENAME, &draft.command,
     "Draft hotgres.conf from the site's own program", "FILE"},
    {"host", 0, 0, G_OPTION_ARG_STRING_ARRAY, &draft.hosts,
     "A node and its id in the fabric; repeat for each", "NODE=ID"},
    {"nodes", 0, 0, G_OPTION_ARG_STRING, &draft.nodes,
     "Or all nodes, in the order of their ids", "HOSTLIST"},
    {"type", 0, 0, G_OPTION_ARG_STRING_ARRAY, &draft.types,
     "A GRES type and its PCI id; repeat for each", "NAME=ID"},
    {"device", 0, 0, G_OPTION_ARG_STRING_ARRAY, &draft.devices,
     "The type of a device without a PCI id; repeat for each", "TYPE=ID"},
    {"slots", 0, 0, G_OPTION_ARG_INT, &slots,
     "GPUs of one type that a node may have at once (8)", "N"},
    {"undo", 0, 0, G_OPTION_ARG_NONE, &undoing,
     "Take hotgres out of Slurm's files again", nullptr},
    {"write", 0, 0, G_OPTION_ARG_NONE, &writing,
     "Make the changes, rather than only print them", nullptr},
    {},
};

/* A file's new content, and the rows that it loses and gains. */
struct rewrite {
    char *path;
    GString *content, *removed, *added;
};

static void free_rewrite(void *data)
{
    struct rewrite *rewrite = data;

    g_string_free(rewrite->content, true);
    g_string_free(rewrite->removed, true);
    g_string_free(rewrite->added, true);
    g_free(rewrite->path);
    g_free(rewrite);
}

static struct rewrite *add_rewrite(GPtrArray *rewrites, const char *path)
{
    const struct rewrite empty = {g_strdup(path), g_string_new(nullptr),
                                  g_string_new(nullptr), g_string_new(nullptr)};
    struct rewrite *rewrite = g_memdup2(&empty, sizeof(empty));

    g_ptr_array_add(rewrites, rewrite);
    return rewrite;
}

static void add_rows(GString *to, const char *before, const char *text,
                     const char *after)
{
    g_auto(GStrv) rows = g_strsplit(text, "\n", -1);

    for (char **row = rows; *row; row++)
        g_string_append_printf(to, "%s%s%s\n", before, *row, after);
}

static void rewrite_line(struct rewrite *rewrite, const struct site_line *line)
{
    const char *raw = line->raw ? line->raw : "";
    const bool ours = *line->text && g_str_has_suffix(raw, MARK_NEW);

    if (undoing && ours) {
        add_rows(rewrite->removed, "", line->text, "");
    } else if (undoing && g_str_has_prefix(raw, MARK_OLD)) {
        add_rows(rewrite->added, "", raw + strlen(MARK_OLD), "");
        add_rows(rewrite->content, "", raw + strlen(MARK_OLD), "");
    } else if (line->changed) {
        add_rows(rewrite->removed, "", raw, "");
        add_rows(rewrite->added, "", line->text, "");
        add_rows(rewrite->content, MARK_OLD, ours ? "" : raw, "");
        add_rows(rewrite->content, "", line->text, MARK_NEW);
    } else {
        g_string_append_printf(rewrite->content, "%s\n", raw);
    }
}

static void rewrite_site(GPtrArray *rewrites, const struct site *site)
{
    for (guint i = 0; i < site->files->len; i++) {
        const struct site_file *file = site->files->pdata[i];
        struct rewrite *rewrite = add_rewrite(rewrites, file->path);

        for (guint j = 0; j < file->lines->len; j++)
            rewrite_line(rewrite, file->lines->pdata[j]);
        if (rewrite->added->len + rewrite->removed->len == 0)
            g_ptr_array_remove(rewrites, rewrite);
    }
}

static bool drafts(void)
{
    return draft.url || draft.command;
}

/* Sets cli->conf to the draft, or without --url to the file that is there. */
static bool plan_conf(struct cli *cli, const struct site *site,
                      GPtrArray *rewrites, GError **error)
{
    const char *path = conf_path(cli->conf_path);
    g_autofree char *present = nullptr;
    struct err err;

    if (!drafts()) {
        cli->conf = conf_load(path, &err);
        return cli->conf || cli_fail(error, CLI_FAILED,
                                     "%s; --url drafts the file", err.text);
    }
    g_autofree char *text = draft_conf(&draft, site, error);
    FILE *file = text ? fmemopen(text, strlen(text), "r") : nullptr;
    if (!file)
        return text && cli_fail(error, CLI_FAILED, "%s", g_strerror(errno));
    cli->conf = conf_read(file, "the draft", &err);
    fclose(file);
    if (!cli->conf)
        return cli_fail(error, CLI_USAGE, "%s", err.text);
    g_file_get_contents(path, &present, nullptr, nullptr);
    if (g_strcmp0(present, text) == 0)
        return true;
    if (writing && g_file_test(path, G_FILE_TEST_EXISTS))
        return cli_fail(error, CLI_FAILED,
                        "%s exists: move it away, or leave out --url to use it",
                        path);
    struct rewrite *rewrite = add_rewrite(rewrites, path);
    g_string_assign(rewrite->content, text);
    g_string_assign(rewrite->added, text);
    return true;
}

/* Fails for what only the administrator can decide. */
static bool mend_site(const struct cli *cli, struct site *site, GError **error)
{
    g_autoptr(json_t) findings = json_array();

    if ((size_t)slots * cli->conf->type_count > SLOT_MAX)
        return cli_fail(error, CLI_USAGE,
                        "a node has %d slots at most, so --slots can be %zu",
                        SLOT_MAX, SLOT_MAX / cli->conf->type_count);
    examine_settings(findings, site, cli->conf);
    examine_slots(findings, site, cli->conf, slots);
    for (size_t i = json_array_size(findings); i-- > 0;) {
        const json_t *finding = json_array_get(findings, i);

        if (json_is_true(json_object_get(finding, "setup")) ||
            json_is_null(json_object_get(finding, "remedy")))
            json_array_remove(findings, i);
    }
    findings_print(stderr, findings);
    return json_array_size(findings) == 0 ||
           cli_fail(error, CLI_FAILED, "mend the above first; nothing changed");
}

/* GIO replaces a file whole, and keeps its owner, its mode and links to it. */
static bool write_files(const GPtrArray *rewrites, GError **error)
{
    g_autoptr(GError) failure = nullptr;

    umask(022);
    for (guint i = 0; i < rewrites->len; i++) {
        const struct rewrite *rewrite = rewrites->pdata[i];
        g_autoptr(GFile) file = g_file_new_for_path(rewrite->path);
        g_autofree char *dir = g_path_get_dirname(rewrite->path);

        g_mkdir_with_parents(dir, 0755);
        if (!g_file_replace_contents(
                file, rewrite->content->str, rewrite->content->len, nullptr,
                false, G_FILE_CREATE_NONE, nullptr, nullptr, &failure))
            return cli_fail(error, CLI_FAILED, "%s; %u of %u files written",
                            failure->message, i, rewrites->len);
    }
    return true;
}

static json_t *rows_of(const GString *text)
{
    g_autofree char *valid = g_strchomp(g_utf8_make_valid(text->str, -1));
    g_auto(GStrv) rows = g_strsplit(valid, "\n", -1);
    json_t *array = json_array();

    for (char **row = rows; *row; row++)
        json_array_append_new(array, json_string(*row));
    return array;
}

static void print_rows(char sign, const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        output_line(stdout, "%c %s", sign,
                    json_string_value(json_array_get(rows, i)));
}

static void report(const struct cli *cli, const GPtrArray *rewrites)
{
    g_autoptr(json_t) document =
        json_pack("{sb s[]}", "written", writing, "files");

    for (guint i = 0; i < rewrites->len; i++) {
        const struct rewrite *rewrite = rewrites->pdata[i];
        json_t *file = json_pack("{ss so so}", "path", rewrite->path, "remove",
                                 rows_of(rewrite->removed), "add",
                                 rows_of(rewrite->added));

        json_array_append_new(json_object_get(document, "files"), file);
        if (cli->json)
            continue;
        output_line(stdout, "%s:", rewrite->path);
        print_rows('-', json_object_get(file, "remove"));
        print_rows('+', json_object_get(file, "add"));
        putchar('\n');
    }
    if (cli->json)
        output_json(document);
    else if (rewrites->len == 0)
        puts("Nothing needs to change.");
    else
        puts(writing ? "Written. Copy these files to every host, and restart "
                       "slurmctld and slurmd."
                     : "Nothing was changed. --write makes these changes.");
}

static bool run_setup(struct cli *cli, GError **error)
{
    g_autoptr(GPtrArray) rewrites =
        g_ptr_array_new_with_free_func(free_rewrite);

    if (slots < 1)
        return cli_fail(error, CLI_USAGE, "--slots must be at least 1");
    if (undoing && drafts())
        return cli_fail(error, CLI_USAGE, "--undo takes no --url or --command");
    if (!drafts() &&
        (draft.driver || draft.user || draft.password_file || draft.ca_file ||
         draft.nodes || draft.hosts || draft.types || draft.devices ||
         draft.apply_url || draft.dialect))
        return cli_fail(error, CLI_USAGE, "a fabric's options need --url");
    struct site *site = site_load(error);
    bool ok = site && (undoing || (words_load_slurm(error) &&
                                   plan_conf(cli, site, rewrites, error) &&
                                   mend_site(cli, site, error)));
    if (ok)
        rewrite_site(rewrites, site);
    site_free(site);
    ok = ok && (!writing || write_files(rewrites, error));
    if (ok)
        report(cli, rewrites);
    return ok;
}

const struct cli_command setup_command = {
    .name = "setup",
    .arguments = "",
    .summary = "Print or write hotgres.conf and the lines for Slurm's files",
    .examples = "  hotgres setup --url http://eem:30500/eem --nodes 'n[1-4]' "
                "--type a100=10de:20b0\n"
                "  hotgres setup --write\n"
                "  hotgres setup --undo --write",
    .options = options,
    .run = run_setup,
};
