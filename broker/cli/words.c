/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hostlists and times are read by Slurm's library. It is loaded only for a word
 * that needs it, from the plugins' directory, where every release has it under
 * one name. */
#include "broker/cli/words.h"

#include <dlfcn.h>
#include <pwd.h>
#include <string.h>

#include "broker/cli/output.h"

enum {
    NAMES_MAX = 65536,
    WORD_MAX = 64, /* bytes of a word that can be a slip for another */
    FOLDED_MAX = 4096,
};

static struct {
    void *(*create)(const char *text);
    int (*count)(void *list);
    char *(*shift)(void *list);
    ssize_t (*fold)(void *list, size_t size, char *text);
    void (*destroy)(void *list);
    time_t (*parse_time)(const char *text, int past);
    int (*parse_duration)(const char *text);
} slurm;

bool words_load_slurm(GError **error)
{
    void *library = dlopen(STOCK_DIR "/libslurmfull.so", RTLD_LAZY);

    return (library &&
            (slurm.create = dlsym(library, "slurm_hostlist_create")) &&
            (slurm.count = dlsym(library, "slurm_hostlist_count")) &&
            (slurm.shift = dlsym(library, "slurm_hostlist_shift")) &&
            (slurm.fold = dlsym(library, "slurm_hostlist_ranged_string")) &&
            (slurm.destroy = dlsym(library, "slurm_hostlist_destroy")) &&
            (slurm.parse_time = dlsym(library, "slurm_parse_time")) &&
            (slurm.parse_duration = dlsym(library, "slurm_time_str2secs"))) ||
           cli_fail(error, CLI_FAILED,
                    "hostlists and times need Slurm's library: %s", dlerror());
}

/* Counts letters that are wrong, missing, extra or swapped. */
static int distance(const char *one, const char *other)
{
    g_autofree char *a = g_ascii_strdown(one, -1);
    g_autofree char *b = g_ascii_strdown(other, -1);
    const int m = (int)strlen(a);
    const int n = (int)strlen(b);
    int d[WORD_MAX + 1][WORD_MAX + 1];

    if (m > WORD_MAX || n > WORD_MAX)
        return INT_MAX;
    for (int i = 0; i <= m; i++)
        for (int j = 0; j <= n; j++) {
            if (i == 0 || j == 0) {
                d[i][j] = i + j;
                continue;
            }
            d[i][j] = MIN(MIN(d[i - 1][j], d[i][j - 1]) + 1,
                          d[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                d[i][j] = MIN(d[i][j], d[i - 2][j - 2] + 1);
        }
    return d[m][n];
}

bool words_unknown(GError **error, enum cli_status status, const char *kind,
                   const char *word, const char *const *known)
{
    int least = strlen(word) > 4 ? 3 : 2; /* too far */
    const char *nearest = nullptr;

    for (; *known; known++) {
        const int far = distance(word, *known);

        if (far <= least)
            nearest = far < least ? *known : nullptr;
        least = MIN(least, far);
    }
    return cli_fail(error, status, "there is no %s %s%s%s%s", kind, word,
                    nearest ? "; did you mean " : "", nearest ? nearest : "",
                    nearest ? "?" : "");
}

int words_find(GError **error, enum cli_status status, const char *kind,
               const char *word, const char *const *known)
{
    for (int i = 0; known[i]; i++)
        if (g_ascii_strcasecmp(known[i], word) == 0)
            return i;
    words_unknown(error, status, kind, word, known);
    return -1;
}

/* Slurm's library exits on a range that is too long, and mends a lone bracket.
 */
static bool is_sound(const char *text)
{
    for (const char *c = text; (c = strpbrk(c, "[]")); c++) {
        if (*c == ']')
            return false;
        do {
            char *end = nullptr;
            const guint64 first = g_ascii_strtoull(c + 1, &end, 10);
            const guint64 last =
                *end == '-' ? g_ascii_strtoull(end + 1, &end, 10) : first;

            if (!g_ascii_isdigit(c[1]) || last - first >= NAMES_MAX)
                return false;
            c = end;
        } while (*c == ',');
        if (*c != ']')
            return false;
    }
    return true;
}

/* No names, for a list that is malformed or too long. */
static char **expand(const char *text)
{
    void *list = is_sound(text) ? slurm.create(text) : nullptr;
    const int count = list ? slurm.count(list) : 0;
    GPtrArray *names = g_ptr_array_new();

    for (int i = 0; count <= NAMES_MAX && i < count; i++)
        g_ptr_array_add(names, slurm.shift(list));
    g_ptr_array_add(names, nullptr);
    if (list)
        slurm.destroy(list);
    return (char **)g_ptr_array_free(names, false);
}

char **words_hostlist(const char *text, GError **error)
{
    const bool ranges = strchr(text, '[');

    if (ranges && !words_load_slurm(error))
        return nullptr;
    g_auto(GStrv) names = ranges ? expand(text) : g_strsplit(text, ",", -1);
    if (*names && !g_strv_contains((const char **)names, "") &&
        g_utf8_validate(text, -1, nullptr))
        return g_steal_pointer(&names);
    cli_fail(error, CLI_USAGE, "\"%s\" is not a list of 1 to %d names", text,
             NAMES_MAX);
    return nullptr;
}

char **words_choose(const char *text, enum cli_status status, const char *kind,
                    const char *const *known, GError **error)
{
    g_auto(GStrv) names = words_hostlist(text, error);

    for (char **name = names; name && *name; name++) {
        const int index = words_find(error, status, kind, *name, known);

        if (index < 0)
            return nullptr;
        g_free(*name);
        *name = g_strdup(known[index]);
    }
    return g_steal_pointer(&names);
}

char **words_nodes(const struct conf *conf, const char *text, GError **error)
{
    g_autofree const char **known = g_new0(const char *, conf->node_count + 1);

    for (size_t i = 0; i < conf->node_count; i++)
        known[i] = conf->nodes[i].name;
    return words_choose(text, CLI_FAILED, "pool node", known, error);
}

char **words_types(const struct conf *conf, const char *text, GError **error)
{
    const char *known[CONF_TYPES_MAX + 1] = {};

    for (size_t i = 0; i < conf->type_count; i++)
        known[i] = conf->types[i].section.name;
    return words_choose(text, CLI_FAILED, "pool type", known, error);
}

bool words_time(const char *text, json_int_t *time, GError **error)
{
    if (!words_load_slurm(error))
        return false;
    *time = slurm.parse_time(text, true);
    return *time > 0 ||
           cli_fail(error, CLI_USAGE,
                    "\"%s\" is not a time such as now-2hours, 14:30 or "
                    "2027-01-31T14:30",
                    text);
}

bool words_duration(const char *text, int *seconds, GError **error)
{
    if (!words_load_slurm(error))
        return false;
    *seconds = slurm.parse_duration(text);
    return *seconds > 0 ||
           cli_fail(error, CLI_USAGE,
                    "\"%s\" is not a duration such as 10 (minutes), 0:30 or "
                    "1-12:00:00",
                    text);
}

static bool read_id(const char *text, guint64 least, json_int_t *id)
{
    guint64 number = 0;
    const bool ok = g_ascii_string_to_unsigned(text, 10, least, UINT32_MAX,
                                               &number, nullptr);

    *id = (json_int_t)number;
    return ok;
}

bool words_job(const char *text, json_int_t *job, GError **error)
{
    return read_id(text, 1, job) ||
           cli_fail(error, CLI_USAGE, "\"%s\" is not a job's number", text);
}

bool words_user(const char *text, json_int_t *uid, GError **error)
{
    const struct passwd *user = getpwnam(text);

    if (user)
        *uid = user->pw_uid;
    return user || read_id(text, 0, uid) ||
           cli_fail(error, CLI_FAILED, "there is no user %s", text);
}

char *words_fold(const json_t *names)
{
    g_autofree char *plain = output_text(names);
    void *list = json_array_size(names) > 1 && words_load_slurm(nullptr)
                     ? slurm.create(plain)
                     : nullptr;
    char folded[FOLDED_MAX];

    if (!list)
        return g_steal_pointer(&plain);
    const bool fits = slurm.fold(list, sizeof(folded), folded) > 0;
    slurm.destroy(list);
    return g_strdup(fits ? folded : plain);
}
