/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The settings that hotgres needs of Slurm, for `setup` and `check` alike. A
 * mended setting keeps whatever else the site had in it. */
#include <string.h>
#include <sys/stat.h>

#include "broker/cli/site/findings.h"

#define SPANK_FILE "spank_hotgres.so"

struct setting {
    enum site_part part;
    const char *key, *wanted;
    const char *fallback; /* Slurm's, in every release that is supported */
    /* Returns the value as it should be, or NULL if it is right. */
    char *(*mend)(const char *value, const char *wanted);
    const char *otherwise;
};

static char *be_equal(const char *value, const char *wanted)
{
    return g_ascii_strcasecmp(value, wanted) == 0 ? nullptr : g_strdup(wanted);
}

static char *be_true(const char *value, const char *wanted)
{
    static const char *const words[] = {"yes", "true", "up", "1", nullptr};
    g_autofree char *folded = g_ascii_strdown(value, -1);

    return g_strv_contains(words, folded) ? nullptr : g_strdup(wanted);
}

/* In a list of plugins, Slurm lets "task/" and the like be left out. */
static char *be_listed(const char *value, const char *wanted)
{
    g_auto(GStrv) items = g_strsplit(value, ",", -1);
    g_autofree char *bare = g_path_get_basename(wanted);
    g_autoptr(GString) list = g_string_new(wanted);

    for (char **item = items; *item; item++) {
        if (strcmp(*item, wanted) == 0 || strcmp(*item, bare) == 0)
            return nullptr;
        if (!g_str_has_suffix(*item, "none"))
            g_string_append_printf(list, ",%s", *item);
    }
    return g_strdup(list->str);
}

static bool same_place(const char *a, const char *b)
{
    struct stat left;
    struct stat right;

    return strcmp(a, b) == 0 ||
           (stat(a, &left) == 0 && stat(b, &right) == 0 &&
            left.st_dev == right.st_dev && left.st_ino == right.st_ino);
}

static char *be_first(const char *value, const char *wanted)
{
    g_auto(GStrv) dirs = g_strsplit(value, ":", -1);
    g_autoptr(GString) list = g_string_new(wanted);
    bool stock = false;

    for (char **dir = dirs; *dir; dir++) {
        stock = stock || same_place(*dir, STOCK_DIR);
        if (!same_place(*dir, wanted))
            g_string_append_printf(list, ":%s", *dir);
    }
    if (stock && same_place(*dirs, wanted))
        return nullptr;
    return g_strconcat(list->str, stock ? "" : ":" STOCK_DIR, nullptr);
}

static const struct setting settings[] = {
    {SITE_SLURM, "PluginDir", PLUGIN_DIR, STOCK_DIR, be_first,
     "Slurm must find hotgres's plugins first, and then its own"},
    {SITE_SLURM, "SelectType", "select/cons_tres", "", be_equal,
     "nothing would count the pool"},
    {SITE_SLURM, "PrEpPlugins", "prep/hotgres", "prep/script", be_listed,
     "Slurm could fall back on its own plugins unnoticed"},
    {SITE_SLURM, "GresTypes", "gpu", "", be_listed,
     "no job could ask for a GPU"},
    {SITE_SLURM, "ProctrackType", "proctrack/cgroup", "proctrack/cgroup",
     be_equal, "a process could outlive its job, and keep a GPU"},
    {SITE_SLURM, "TaskPlugin", "task/cgroup", "", be_listed,
     "jobs could not be confined to their GPUs"},
    {SITE_CGROUP, "ConstrainDevices", "yes", "", be_true,
     "jobs could not be confined to their GPUs"},
};

static void examine_setting(json_t *findings, struct site *site,
                            const struct setting *setting)
{
    struct site_line *line = site_find(site, setting->part, setting->key);
    g_autofree char *value =
        line ? site_get(line->text, setting->key) : nullptr;
    g_autofree char *mended =
        setting->mend(value ? value : setting->fallback, setting->wanted);

    if (!mended) {
        finding_pass(findings, setting->key, value ? value : setting->fallback);
        return;
    }
    line = site_put(site, setting->part, line,
                    site_with(line ? line->text : "", setting->key, mended));
    finding_mended(findings, setting->key, line, "it is %s: %s",
                   value ? value : "not set", setting->otherwise);
}

static void examine_plugstack(json_t *findings, struct site *site)
{
    const GPtrArray *lines = site->lines[SITE_PLUGSTACK];
    struct site_line *line = nullptr;

    for (guint i = 0; i < lines->len; i++)
        if (strstr(((struct site_line *)lines->pdata[i])->text, SPANK_FILE))
            line = lines->pdata[i];
    if (!line || !g_str_has_prefix(line->text, "required"))
        finding_mended(findings, "plugstack.conf",
                       site_put(site, SITE_PLUGSTACK, line,
                                g_strdup("required " SPANK_FILE)),
                       SPANK_FILE " is not required: no task could be given "
                                  "its GPUs");
    finding_pass(findings, "plugstack.conf", "required " SPANK_FILE);
}

static void examine_classes(json_t *findings, struct site *site,
                            const struct conf *conf)
{
    bool seen[DEVICE_CLASSES] = {[DEVICE_GPU] = true};

    for (size_t i = 0; conf && i < conf->type_count; i++) {
        const enum device_class class = conf->types[i].class;

        if (!seen[class])
            examine_setting(
                findings, site,
                &(struct setting){
                    SITE_SLURM, "GresTypes", class_names[class], "", be_listed,
                    "no job could ask for some of the pool's devices"});
        seen[class] = true;
    }
}

void examine_settings(json_t *findings, struct site *site,
                      const struct conf *conf)
{
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        examine_setting(findings, site, &settings[i]);
    examine_classes(findings, site, conf);
    examine_plugstack(findings, site);
    finding_pass(findings, "Epilog",
                 "hotgres needs no Prolog or Epilog; the site's own may stay");
}
