/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A cable has an HTB queue while a circuit takes it. A circuit with a rate gets
 * that much and no more, counted in frame bytes; the others, and traffic that
 * is no circuit's, share what is left. A queue that an administrator has put on
 * the cable is never replaced. */
#include "agent/circuits/shaper.h"

#include <inttypes.h>

#include "agent/circuits/tools.h"

enum {
    CLASS_CABLE = 1,
    CLASS_OTHER,
    CLASS_FIRST,
    RATE_LEAST = 800,   /* HTB has no class without a rate */
    OTHER_SHARE = 200,  /* other traffic keeps one part in so many */
    BURSTS_PER_S = 100, /* lets a class catch up after a late timer */
    BURST_MIN = 3200,   /* bytes, as are the next two */
    BURST_MAX = 64 << 20,
    QUANTUM = 15140,
};

int shaper_class(const struct circuit *circuit)
{
    return CLASS_FIRST + circuit->number;
}

static int64_t burst(int64_t rate)
{
    return CLAMP(rate / 8 / BURSTS_PER_S, BURST_MIN, BURST_MAX);
}

static void set_class(GString *script, const struct cable *cable, int class,
                      int64_t rate, int64_t ceiling)
{
    rate = MAX(rate, RATE_LEAST);
    g_string_append_printf(
        script,
        "class replace dev %s parent " SHAPER_CLASS_FORMAT
        " classid " SHAPER_CLASS_FORMAT " htb rate %" PRId64 "bit ceil %" PRId64
        "bit burst %" PRId64 " cburst %" PRId64 " quantum %d\n",
        cable->name, class == CLASS_CABLE ? 0 : CLASS_CABLE, class, rate,
        ceiling, burst(rate), burst(ceiling), QUANTUM);
}

/* From each line of the output that begins with `start`, the next word. */
static GPtrArray *words_after(const char *command, const char *start,
                              struct err *err)
{
    g_autofree char *text = tool_read(command, err);

    if (!text)
        return nullptr;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
    for (char **line = lines; *line; line++) {
        if (!g_str_has_prefix(*line, start))
            continue;
        const char *word = *line + strlen(start);
        g_ptr_array_add(words, g_strndup(word, strcspn(word, " ")));
    }
    return words;
}

static bool remove_classes(GString *script, const struct cable *cable,
                           GHashTable *wanted, struct err *err)
{
    g_autofree char *command =
        g_strconcat("tc class show dev ", cable->name, nullptr);
    g_autoptr(GPtrArray) found =
        words_after(command, "class htb " SHAPER_HANDLE, err);

    for (guint i = 0; found && i < found->len; i++) {
        const int class = (int)strtol(found->pdata[i], nullptr, 16);

        if (class >= CLASS_FIRST && !g_hash_table_contains(wanted, &class))
            g_string_append_printf(
                script, "class delete dev %s classid " SHAPER_CLASS_FORMAT "\n",
                cable->name, class);
    }
    return found != nullptr;
}

/* Takes the cable off the list of interfaces with a queue, if it needs one. */
static bool shape(GString *script, const struct table *table,
                  const struct cable *cable, GPtrArray *queued, struct err *err)
{
    g_autoptr(GHashTable) wanted =
        g_hash_table_new_full(g_int_hash, g_int_equal, g_free, nullptr);
    g_autoptr(GString) classes = g_string_new(nullptr);
    guint at = 0;

    for (size_t i = 0; !cable->fault && i < table->circuit_count; i++) {
        const struct circuit *circuit = &table->circuits[i];
        const int class = shaper_class(circuit);

        if (circuit->ends[0].toward != cable &&
            circuit->ends[1].toward != cable)
            continue;
        g_hash_table_add(wanted, g_memdup2(&class, sizeof(class)));
        set_class(classes, cable, class, circuit->rate,
                  circuit->rate ? circuit->rate : cable->bandwidth);
    }
    if (classes->len == 0)
        return true;
    if (!g_ptr_array_find_with_equal_func(queued, cable->name, g_str_equal,
                                          &at))
        g_string_append_printf(
            script, "qdisc add dev %s root handle %s htb default %x\n",
            cable->name, SHAPER_HANDLE, CLASS_OTHER);
    else if (remove_classes(script, cable, wanted, err))
        g_ptr_array_remove_index_fast(queued, at);
    else
        return false;
    set_class(script, cable, CLASS_CABLE, cable->bandwidth, cable->bandwidth);
    set_class(script, cable, CLASS_OTHER, cable->bandwidth / OTHER_SHARE,
              cable->bandwidth);
    g_string_append(script, classes->str);
    return true;
}

bool shaper_apply(const struct table *table, struct err *err)
{
    g_autoptr(GString) script = g_string_new(nullptr);
    g_autoptr(GPtrArray) queued =
        words_after("tc qdisc show", "qdisc htb " SHAPER_HANDLE " dev ", err);

    if (!queued)
        return false;
    for (size_t i = 0; i < table->cable_count; i++)
        if (!shape(script, table, &table->cables[i], queued, err))
            return false;
    for (guint i = 0; i < queued->len; i++)
        g_string_append_printf(script, "qdisc delete dev %s root\n",
                               (const char *)queued->pdata[i]);
    return tool_feed("tc -force -batch -", script, err) ||
           err_prefix(err, "set the queues (has a cable one of its own?): ");
}
