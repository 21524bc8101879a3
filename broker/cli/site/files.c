/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads Slurm's files by Slurm's rules: comments, continued lines, includes,
 * quotes and any letter case. It needs no running slurmctld, since a wrong
 * setting may be what stops it. */
#include "broker/cli/site/files.h"

#include <glob.h>
#include <string.h>

enum {
    INCLUDE_DEPTH_MAX = 8
};

static GRegex *key_pattern(const char *key)
{
    g_autofree char *pattern =
        g_strdup_printf("(?<!\\S)%s\\s*=\\s*(?|\"([^\"]*)\"|(\\S*))", key);

    return g_regex_new(pattern, G_REGEX_CASELESS | G_REGEX_RAW, 0, nullptr);
}

char *site_get(const char *text, const char *key)
{
    if (!strcasestr(text, key))
        return nullptr;
    g_autoptr(GRegex) pattern = key_pattern(key);
    g_autoptr(GMatchInfo) match = nullptr;

    return g_regex_match(pattern, text, 0, &match)
               ? g_match_info_fetch(match, 1)
               : nullptr;
}

char *site_with(const char *text, const char *key, const char *value)
{
    g_autoptr(GRegex) pattern = key_pattern(key);
    g_autofree char *pair = g_strconcat(key, "=", value, nullptr);

    if (g_regex_match(pattern, text, 0, nullptr))
        return g_regex_replace_literal(pattern, text, -1, 0, pair, 0, nullptr);
    return g_strconcat(text, *text ? " " : "", pair, nullptr);
}

struct site_line *site_find(const struct site *site, enum site_part part,
                            const char *key)
{
    for (guint i = site->lines[part]->len; i-- > 0;) {
        struct site_line *line = site->lines[part]->pdata[i];
        g_autofree char *value = site_get(line->text, key);

        if (value)
            return line;
    }
    return nullptr;
}

char *site_value(const struct site *site, enum site_part part, const char *key)
{
    const struct site_line *line = site_find(site, part, key);

    return line ? site_get(line->text, key) : nullptr;
}

static struct site_line *add_line(struct site *site, enum site_part part,
                                  struct site_file *file)
{
    struct site_line *line = g_new0(struct site_line, 1);

    line->file = file;
    g_ptr_array_add(file->lines, line);
    g_ptr_array_add(site->lines[part], line);
    return line;
}

struct site_line *site_put(struct site *site, enum site_part part,
                           struct site_line *line, char *text)
{
    if (!line)
        line = add_line(site, part, site->top[part]);
    g_free(line->text);
    line->text = text;
    line->changed = true;
    return line;
}

static void free_line(void *data)
{
    struct site_line *line = data;

    g_free(line->raw);
    g_free(line->text);
    g_free(line);
}

static void free_file(void *data)
{
    struct site_file *file = data;

    g_ptr_array_unref(file->lines);
    g_free(file->path);
    g_free(file);
}

/* Fills a line from the rows that make it up, and returns how many did. */
static int join_rows(struct site_line *line, char *const *rows)
{
    GString *raw = g_string_new(nullptr);
    GString *text = g_string_new(nullptr);
    int count = 0;

    for (bool more = true; more && rows[count]; count++) {
        g_autofree char *row =
            g_strchomp(g_strndup(rows[count], strcspn(rows[count], "#")));

        more = g_str_has_suffix(row, "\\");
        g_string_append_len(text, row, (gssize)strlen(row) - more);
        g_string_append_printf(raw, "%s%s", count ? "\n" : "", rows[count]);
    }
    line->raw = g_string_free(raw, false);
    line->text = g_strstrip(g_string_free(text, false));
    return count;
}

static bool read_file(struct site *site, enum site_part part, const char *path,
                      int depth, GError **error);

static char *beside_slurm_conf(const struct site *site, const char *name)
{
    g_autofree char *dir = g_path_get_dirname(site->top[SITE_SLURM]->path);

    return g_canonicalize_filename(name, dir);
}

static bool follow_include(struct site *site, enum site_part part,
                           const struct site_line *line, int depth,
                           GError **error)
{
    const size_t word = strlen("include");
    glob_t found = {};
    bool ok = true;

    if (g_ascii_strncasecmp(line->text, "include", word) != 0 ||
        !g_ascii_isspace(line->text[word]))
        return true;
    if (depth == INCLUDE_DEPTH_MAX)
        return cli_fail(error, CLI_FAILED, "%s:%d: includes nest too deeply",
                        line->file->path, line->number);
    g_autofree char *cluster = site_value(site, SITE_SLURM, "ClusterName");
    g_autoptr(GString) name =
        g_string_new(line->text + word + strspn(line->text + word, " \t"));
    g_string_replace(name, "%c", cluster ? cluster : "", 0);
    g_autofree char *pattern = beside_slurm_conf(site, name->str);
    glob(pattern, part == SITE_PLUGSTACK ? 0 : GLOB_NOCHECK, nullptr, &found);
    for (size_t i = 0; ok && i < found.gl_pathc; i++)
        ok = read_file(site, part, found.gl_pathv[i], depth + 1, error);
    globfree(&found);
    return ok;
}

static bool read_file(struct site *site, enum site_part part, const char *path,
                      int depth, GError **error)
{
    struct site_file *file = g_new(struct site_file, 1);
    g_autoptr(GError) failure = nullptr;
    g_autofree char *content = nullptr;

    file->path = g_canonicalize_filename(path, nullptr);
    file->lines = g_ptr_array_new_with_free_func(free_line);
    g_ptr_array_add(site->files, file);
    if (depth == 0)
        site->top[part] = file;
    if (!g_file_get_contents(path, &content, nullptr, &failure))
        return (failure->code == G_FILE_ERROR_NOENT && part != SITE_SLURM &&
                depth == 0) ||
               cli_fail(error, CLI_FAILED, "%s", failure->message);
    g_auto(GStrv) rows = g_strsplit(content, "\n", -1);
    for (int i = 0; rows[i] && (*rows[i] || rows[i + 1]);) {
        struct site_line *line = add_line(site, part, file);

        line->number = i + 1;
        i += join_rows(line, rows + i);
        if (!follow_include(site, part, line, depth, error))
            return false;
    }
    return true;
}

static const char *find_slurm_conf(void)
{
    static const char *const places[] = {
        "/etc/slurm/slurm.conf",
        "/usr/local/etc/slurm.conf",
        "/run/slurm/conf/slurm.conf", /* a configless node's copy */
    };
    const char *chosen = g_getenv("SLURM_CONF");

    for (size_t i = 0; !chosen && i < G_N_ELEMENTS(places); i++)
        if (g_file_test(places[i], G_FILE_TEST_EXISTS))
            chosen = places[i];
    return chosen ? chosen : places[0];
}

struct site *site_load(GError **error)
{
    static const char *const names[SITE_PARTS] = {
        nullptr, "gres.conf", "cgroup.conf", "plugstack.conf"};
    struct site *site = g_new0(struct site, 1);

    site->files = g_ptr_array_new_with_free_func(free_file);
    for (int part = 0; part < SITE_PARTS; part++)
        site->lines[part] = g_ptr_array_new();
    bool ok = read_file(site, SITE_SLURM, find_slurm_conf(), 0, error);
    for (int part = SITE_GRES; ok && part < SITE_PARTS; part++) {
        g_autofree char *own =
            part == SITE_PLUGSTACK
                ? site_value(site, SITE_SLURM, "PlugStackConfig")
                : nullptr;
        g_autofree char *path =
            beside_slurm_conf(site, own ? own : names[part]);

        ok = read_file(site, part, path, 0, error);
    }
    if (!ok)
        g_clear_pointer(&site, site_free);
    return site;
}

void site_free(struct site *site)
{
    if (!site)
        return;
    for (int part = 0; part < SITE_PARTS; part++)
        g_ptr_array_unref(site->lines[part]);
    g_ptr_array_unref(site->files);
    g_free(site);
}
