/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds the devices that a command line means. A name that means nothing is an
 * error, so that a slip is never taken for an empty answer. */
#include "broker/cli/records.h"

#include "broker/cli/queue.h"
#include "broker/cli/words.h"

enum {
    NAMED_MAX = 1024 /* so that a change stays within one connection's limit */
};

static const char *const states[] = {"free",   "attaching", "busy",
                                     "warm",   "detaching", "drained",
                                     "failed", "owned",     nullptr};

const char *record_text(const json_t *record, const char *key)
{
    return json_string_value(json_object_get(record, key));
}

json_int_t record_number(const json_t *record, const char *key)
{
    return json_integer_value(json_object_get(record, key));
}

bool record_is(const json_t *record, const char *key, const char *text)
{
    return g_strcmp0(record_text(record, key), text) == 0;
}

bool record_is_leased(const json_t *record)
{
    return json_is_integer(json_object_get(record, "slot"));
}

json_t *record_list(json_t *record, const char *key)
{
    if (!json_object_get(record, key))
        json_object_set_new(record, key, json_array());
    return json_object_get(record, key);
}

bool list_has(const json_t *list, const json_t *value)
{
    FOR_JSON (item, list)
        if (json_equal(item, value))
            return true;
    return false;
}

void list_add(json_t *list, json_t *value)
{
    if (!list_has(list, value))
        json_array_append(list, value);
}

json_t *list_of(char *const *words)
{
    json_t *list = words ? json_array() : nullptr;

    for (; words && *words; words++)
        json_array_append_new(list, json_string(*words));
    return list;
}

json_t *records_all(struct cli *cli, GError **error)
{
    return client_gather(cli, json_pack("{ss}", "op", "list"), "devices",
                         nullptr, error);
}

/* The different values of a field. They are borrowed from the records. */
static const char **values_of(const json_t *records, const char *key)
{
    g_autoptr(GHashTable) values = g_hash_table_new(g_str_hash, g_str_equal);

    FOR_JSON (record, records)
        if (record_text(record, key))
            g_hash_table_add(values, (char *)record_text(record, key));
    return (const char **)g_hash_table_get_keys_as_array(values, nullptr);
}

/* Replaces the broker's refusal of a name by one with a suggestion. */
static void suggest(struct cli *cli, const char *name, GError **error)
{
    if (!g_str_has_prefix((*error)->message, "there is no device"))
        return;
    g_autoptr(json_t) all = records_all(cli, nullptr);
    g_autofree const char **names = values_of(all, "name");

    g_clear_error(error);
    words_unknown(error, CLI_FAILED, "device", name, names);
}

json_t *records_named(struct cli *cli, const char *names, GError **error)
{
    g_auto(GStrv) words = words_hostlist(names, error);
    g_autoptr(json_t) records = json_array();

    if (!words)
        return nullptr;
    if (g_strv_length(words) > NAMED_MAX) {
        cli_fail(error, CLI_USAGE, "name at most %d devices", NAMED_MAX);
        return nullptr;
    }
    for (char **name = words; *name; name++) {
        g_autoptr(json_t) found = client_gather(
            cli, json_pack("{ss ss}", "op", "list", "name", *name), "devices",
            nullptr, error);

        if (!found) {
            suggest(cli, *name, error);
            return nullptr;
        }
        json_array_extend(records, found);
    }
    return g_steal_pointer(&records);
}

bool filter_is_empty(const struct filter *f)
{
    return !f->nodes && !f->users && !f->jobs && !f->types && !f->states &&
           !f->enclosures;
}

/* Takes the words, and adds them as the values that the field may have. */
static bool want_words(json_t *wanted, const char *key, char **words)
{
    const bool ok = json_object_set_new(wanted, key, list_of(words)) == 0;

    g_strfreev(words);
    return ok;
}

static bool want_numbers(json_t *wanted, const char *key, const char *text,
                         bool (*read)(const char *, json_int_t *, GError **),
                         GError **error)
{
    g_auto(GStrv) words = words_hostlist(text, error);
    json_int_t number = 0;

    for (char **word = words; word && *word; word++) {
        if (!read(*word, &number, error))
            return false;
        json_array_append_new(record_list(wanted, key), json_integer(number));
    }
    return words;
}

static bool read_filter(const struct conf *conf, const struct filter *f,
                        const json_t *records, json_t *wanted, GError **error)
{
    g_autofree const char **boxes = values_of(records, "enclosure");

    return (!f->nodes ||
            want_words(wanted, "host", words_nodes(conf, f->nodes, error))) &&
           (!f->types ||
            want_words(wanted, "type", words_types(conf, f->types, error))) &&
           (!f->states || want_words(wanted, "state",
                                     words_choose(f->states, CLI_USAGE, "state",
                                                  states, error))) &&
           (!f->enclosures ||
            want_words(wanted, "enclosure",
                       words_choose(f->enclosures, CLI_FAILED, "enclosure",
                                    boxes, error))) &&
           (!f->users ||
            want_numbers(wanted, "uids", f->users, words_user, error)) &&
           (!f->jobs ||
            want_numbers(wanted, "jobs", f->jobs, queue_number, error));
}

static bool matches(const json_t *record, json_t *wanted)
{
    const char *key = nullptr;
    const json_t *values = nullptr;

    json_object_foreach (wanted, key, values) {
        const json_t *field = json_object_get(record, key);
        bool found = list_has(values, field);

        FOR_JSON (item, field)
            found = found || list_has(values, item);
        if (!found)
            return false;
    }
    return true;
}

json_t *records_matching(struct cli *cli, const struct filter *filter,
                         GError **error)
{
    g_autoptr(json_t) all = records_all(cli, error);
    g_autoptr(json_t) wanted = json_object();

    if (!all || !read_filter(cli->conf, filter, all, wanted, error))
        return nullptr;
    json_t *records = json_array();
    FOR_JSON (record, all)
        if (matches(record, wanted))
            json_array_append(records, record);
    return records;
}
