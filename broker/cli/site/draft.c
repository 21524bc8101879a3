/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Drafts hotgres.conf from what the fabric lists. Which node has which board is
 * never guessed: a wrong pair would send a job's GPUs to another host. */
#include <gio/gio.h>
#include <string.h>

#include "broker/cli/records.h"
#include "broker/cli/site/site.h"
#include "broker/cli/words.h"

#define SURVEY PKGLIBEXECDIR "/hotgres-survey"
#define FABRIC_NAME "pool"

static const char *driver_of(const struct draft *draft)
{
    static const char *const by_path[][2] = {
        {"/redfish/", "redfish"}, {"/liqid/", "liqid"}, {"/cdim/", "cdim"}};

    if (draft->driver)
        return draft->driver;
    if (draft->command)
        return "script";
    if (!g_str_has_prefix(draft->url, "http"))
        return "libvirt";
    const char *authority = strstr(draft->url, "//");
    for (size_t i = 0; authority && i < G_N_ELEMENTS(by_path); i++)
        if (strstr(authority + 2, by_path[i][0]))
            return by_path[i][1];
    return "expether";
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

json_t *site_survey(const char *const *arguments, GError **error)
{
    g_autoptr(GPtrArray) argv = g_ptr_array_new();
    g_autoptr(GError) failure = nullptr;
    g_autofree char *said = nullptr;

    g_ptr_array_add(argv, SURVEY);
    do
        g_ptr_array_add(argv, (char *)*arguments);
    while (*arguments++);
    g_autoptr(GSubprocess) child =
        g_subprocess_newv((const char *const *)argv->pdata,
                          G_SUBPROCESS_FLAGS_STDOUT_PIPE, &failure);
    if (!child || !g_subprocess_communicate_utf8(child, nullptr, nullptr, &said,
                                                 nullptr, &failure)) {
        cli_fail(error, CLI_FAILED, "%s; it comes with hotgres-broker",
                 failure->message);
        return nullptr;
    }
    g_autoptr(json_t) listing = json_loads(said, 0, nullptr);
    const char *cause = record_text(listing, "error");
    if (listing && !cause)
        return g_steal_pointer(&listing);
    cli_fail(error, CLI_FAILED, "cannot list the fabric: %s",
             cause ? cause : "hotgres-survey gave no answer");
    return nullptr;
}

static json_t *survey(const struct draft *draft, GError **error)
{
    const char *const arguments[] = {driver_of(draft),
                                     or_empty(draft->url),
                                     or_empty(draft->user),
                                     or_empty(draft->password_file),
                                     or_empty(draft->ca_file),
                                     or_empty(draft->apply_url),
                                     or_empty(draft->command),
                                     or_empty(draft->dialect),
                                     nullptr};

    return site_survey(arguments, error);
}

/* Refuses what would not be read back as the same one value. */
static bool put(GString *text, const char *key, const char *value,
                GError **error)
{
    if (!value)
        return true;
    if (strpbrk(key, "\r\n") ||
        g_regex_match_simple("[\\r\\n]|(^|\\s)[#;]", value, G_REGEX_RAW, 0))
        return cli_fail(error, CLI_USAGE,
                        "\"%s\" cannot be a value in hotgres.conf", value);
    g_string_append_printf(text, "%s = %s\n", key, value);
    return true;
}

static char *list_keys(const json_t *object)
{
    GString *text = g_string_new(nullptr);
    const char *key = nullptr;
    const json_t *value = nullptr;

    json_object_foreach ((json_t *)object, key, value)
        g_string_append_printf(text, "%s%s", text->len ? ", " : "", key);
    return g_string_free(text->len ? text : g_string_append(text, "none"),
                         false);
}

/* Splits NAME=ID, where the fabric must list the id. */
static char **split_pair(const char *option, const char *pair,
                         const json_t *listed, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(pair, "=", 2);
    g_autofree char *known = list_keys(listed);
    const char *key = nullptr;
    const json_t *value = nullptr;

    if (g_strv_length(parts) == 2)
        json_object_foreach ((json_t *)listed, key, value)
            if (g_ascii_strcasecmp(key, parts[1]) == 0)
                return g_steal_pointer(&parts);
    cli_fail(error, CLI_USAGE,
             "%s takes NAME=ID, not \"%s\"; the fabric's ids are: %s", option,
             pair, known);
    return nullptr;
}

static bool put_hosts_in_order(GString *text, const char *nodes, json_t *hosts,
                               GError **error)
{
    g_auto(GStrv) names = words_hostlist(nodes, nullptr);
    const char *id = nullptr;
    const json_t *value = nullptr;
    guint i = 0;

    if (!names || g_strv_length(names) != json_object_size(hosts))
        return cli_fail(error, CLI_USAGE,
                        "--nodes needs a hostlist of %zu nodes, one for each "
                        "host of the fabric, not \"%s\"",
                        json_object_size(hosts), nodes);
    json_object_foreach (hosts, id, value)
        if (!put(text, names[i++], id, error))
            return false;
    return true;
}

static bool put_hosts(GString *text, const struct draft *draft, json_t *hosts,
                      GError **error)
{
    g_autofree char *known = list_keys(hosts);

    g_string_append(text, "\n[hosts " FABRIC_NAME "]\n");
    if (!draft->nodes == !draft->hosts)
        return cli_fail(error, CLI_USAGE,
                        "say which node is which, either with --host NODE=ID "
                        "or with --nodes in this order: %s",
                        known);
    if (draft->nodes)
        return put_hosts_in_order(text, draft->nodes, hosts, error);
    for (char **pair = draft->hosts; *pair; pair++) {
        g_auto(GStrv) parts = split_pair("--host", *pair, hosts, error);

        if (!parts || !put(text, parts[0], parts[1], error))
            return false;
    }
    return true;
}

/* Whether a --device has the type of NAME=ID, so that the fabric need not. */
static bool is_assigned(const struct draft *draft, const char *type)
{
    const size_t length = strcspn(type, "=");

    for (char **pair = draft->devices; type[length] && pair && *pair; pair++)
        if (strncmp(*pair, type, length + 1) == 0)
            return true;
    return false;
}

static bool put_devices(GString *text, const struct draft *draft,
                        const json_t *devices, GError **error)
{
    for (char **pair = draft->devices; pair && *pair; pair++) {
        g_auto(GStrv) parts = split_pair("--device", *pair, devices, error);

        g_string_append_printf(text,
                               "\n[device gpu%td]\nfabric = " FABRIC_NAME "\n",
                               pair - draft->devices);
        if (!parts || !put(text, "id", parts[1], error) ||
            !put(text, "type", parts[0], error))
            return false;
    }
    return true;
}

static bool put_types(GString *text, const struct draft *draft,
                      const json_t *models, GError **error)
{
    g_autofree char *known = list_keys(models);

    if (!draft->types)
        return cli_fail(error, CLI_USAGE,
                        "name the GPUs with --type NAME=ID; the fabric has "
                        "devices with these PCI ids: %s (--device gives a type "
                        "to one without)",
                        known);
    for (char **pair = draft->types; *pair; pair++) {
        g_auto(GStrv) parts = is_assigned(draft, *pair)
                                  ? g_strsplit(*pair, "=", 2)
                                  : split_pair("--type", *pair, models, error);

        if (!parts)
            return false;
        g_string_append_printf(text, "\n[type %s]\n",
                               g_strdelimit(parts[0], "]\r\n", '?'));
        if (!put(text, "pci_id", parts[1], error))
            return false;
    }
    return true;
}

char *draft_conf(const struct draft *draft, const struct site *site,
                 GError **error)
{
    g_autoptr(GString) text = g_string_new("[broker]\n");
    g_autofree char *user = site_value(site, SITE_SLURM, "SlurmUser");
    g_autofree char *host =
        g_strndup(g_get_host_name(), strcspn(g_get_host_name(), "."));

    if (!put(text, "host", host, error) ||
        !put(text, "slurm_user", user, error))
        return nullptr;
    g_string_append(text, "\n[fabric " FABRIC_NAME "]\n");
    if (!put(text, "driver", driver_of(draft), error) ||
        !put(text, "url", draft->url, error) ||
        !put(text, "user", draft->user, error) ||
        !put(text, "password_file", draft->password_file, error) ||
        !put(text, "ca_file", draft->ca_file, error) ||
        !put(text, "apply_url", draft->apply_url, error) ||
        !put(text, "command", draft->command, error) ||
        !put(text, "dialect", draft->dialect, error))
        return nullptr;
    g_autoptr(json_t) found = survey(draft, error);
    if (!found ||
        !put_hosts(text, draft, json_object_get(found, "hosts"), error) ||
        !put_types(text, draft, json_object_get(found, "models"), error) ||
        !put_devices(text, draft, json_object_get(found, "devices"), error))
        return nullptr;
    return g_strdup(text->str);
}
