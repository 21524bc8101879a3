/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pool in Prometheus's text format. Whoever reads it is nobody in
 * particular, so it names a job only where Slurm shows all jobs to everyone. */
#include "broker/bench.h"
#include "broker/history.h"
#include "broker/site.h"

#include "hotgres-config.h"

/* In milliseconds. */
static const int bounds[HISTOGRAM_BOUNDS] = {
    5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000};

void metrics_observe(struct histogram *histogram, int64_t duration)
{
    for (int i = 0; i < HISTOGRAM_BOUNDS; i++)
        histogram->within[i] += duration <= bounds[i];
    histogram->count++;
    histogram->sum += duration;
}

struct page {
    GString *text;
    const char *name; /* of the family that is being written */
};

static void family(struct page *page, const char *name, const char *type,
                   const char *help)
{
    page->name = name;
    g_string_append_printf(page->text,
                           "# HELP hotgres_%s %s\n# TYPE hotgres_%s %s\n", name,
                           help, name, type);
}

static void add_label(GString *text, const char *name, const char *value)
{
    g_autofree char *valid = g_utf8_make_valid(value ? value : "", -1);

    g_string_append_printf(text, "%s=\"", name);
    for (const char *c = valid; *c; c++) {
        if (*c == '\\' || *c == '"' || *c == '\n')
            g_string_append_c(text, '\\');
        g_string_append_c(text, *c == '\n' ? 'n' : *c);
    }
    g_string_append_c(text, '"');
}

/* The labels are names and values in turn. A NULL value is empty. */
G_GNUC_NULL_TERMINATED
static void sample(const struct page *page, int64_t value, ...)
{
    const char *label = nullptr;
    char separator = '{';
    va_list args;

    g_string_append_printf(page->text, "hotgres_%s", page->name);
    va_start(args, value);
    for (; (label = va_arg(args, const char *)); separator = ',')
        add_label(g_string_append_c(page->text, separator), label,
                  va_arg(args, const char *));
    va_end(args);
    g_string_append_printf(page->text, "%s %" G_GINT64_FORMAT "\n",
                           separator == ',' ? "}" : "", value);
}

static void add_histogram(struct page *page, const char *name, const char *help,
                          const struct histogram *histogram)
{
    family(page, name, "histogram", help);
    for (int i = 0; i < HISTOGRAM_BOUNDS; i++)
        g_string_append_printf(page->text,
                               "hotgres_%s_bucket{le=\"%g\"} %lld\n", name,
                               bounds[i] / 1e3, histogram->within[i]);
    g_string_append_printf(page->text,
                           "hotgres_%s_bucket{le=\"+Inf\"} %lld\n"
                           "hotgres_%s_sum %.3f\nhotgres_%s_count %lld\n",
                           name, histogram->count, name,
                           (double)histogram->sum / 1e3, name,
                           histogram->count);
}

static void add_health(struct page *page, const struct core *core)
{
    family(page, "build_info", "gauge", "The broker's release.");
    sample(page, 1, "version", PACKAGE_VERSION, nullptr);
    family(page, "store_up", "gauge", "Whether the store can be written.");
    sample(page, !core->store_problem, nullptr);
    family(page, "controller_up", "gauge", "Whether slurmctld is connected.");
    sample(page, core->synced, nullptr);
    family(page, "fabric_up", "gauge", "Whether the fabric answers.");
    for (size_t i = 0; i < core->conf->fabric_count; i++)
        sample(page, core->domains[i].up, "fabric",
               core->conf->fabrics[i].section.name, nullptr);
    family(page, "agent_up", "gauge", "Whether the node's agent is connected.");
    for (size_t i = 0; i < core->conf->node_count; i++)
        sample(page, core->nodes[i].synced, "node", core->nodes[i].name,
               nullptr);
}

static const char *type_of(const struct core *core, const struct stock *stock)
{
    return core->conf->types[stock->type].section.name;
}

static void add_stock(const struct page *page, const struct core *core,
                      const struct stock *stock)
{
    for (int state = 0; stock->total > 0 && state < STATES; state++)
        sample(page, stock->states[state], "fabric",
               stock->domain->conf->section.name, "type", type_of(core, stock),
               "state", report_states[state], nullptr);
}

static void add_devices(struct page *page, const struct core *core)
{
    family(page, "devices", "gauge", "Devices in each state.");
    for (size_t i = 0; i < core->conf->fabric_count; i++)
        for (size_t j = 0; j < core->conf->type_count; j++)
            add_stock(page, core, &core->domains[i].stocks[j]);
    family(page, "device_state", "gauge", "1 for each device's present state.");
    FOR_EACH (struct device, device, core->devices)
        sample(page, 1, "device", device->name, "fabric",
               device->stock->domain->conf->section.name, "enclosure",
               site_enclosure(core, device), "type",
               type_of(core, device->stock), "state",
               report_states[device->state], nullptr);
    family(page, "device_degraded", "gauge",
           "For each measured device, whether it fell short.");
    FOR_EACH (struct device, device, core->devices)
        if (device->bench)
            sample(page, bench_verdict(device) != nullptr, "device",
                   device->name, "type", type_of(core, device->stock), nullptr);
}

static void add_jobs_of(const struct page *page, const struct core *core,
                        const struct device *device)
{
    struct peer nobody = {.ranked = true};
    g_autoptr(GHashTable) seen = g_hash_table_new(nullptr, nullptr);

    FOR_EACH (struct hold, hold, device->lease->holds) {
        const struct run *run = hold->run;
        g_autofree char *job = g_strdup_printf("%lld", run->job);
        g_autofree char *uid = g_strdup_printf("%lld", run->uid);

        if (hold->generation &&
            privacy_allows(core, &nobody, SECRET_JOBS, run->uid) &&
            g_hash_table_add(seen, GUINT_TO_POINTER(run->job)))
            sample(page, 1, "device", device->name, "uuid", device->uuid,
                   "node", hold->node->name, "slurm_job", job, "uid", uid,
                   "account", run->account, nullptr);
    }
}

static void add_waiting(const struct page *page, const struct core *core,
                        const char *key)
{
    for (size_t type = 0; core->synced && type <= core->conf->type_count;
         type++) {
        const char *name = type < core->conf->type_count
                               ? core->conf->types[type].section.name
                               : nullptr;
        const json_t *entry = nullptr;
        json_int_t value = 0;
        size_t i = 0;

        json_array_foreach (core->waiting, i, entry)
            if (g_strcmp0(text_of(entry, "type"), name) == 0)
                value = number_of(entry, key);
        sample(page, value, "type", name, nullptr);
    }
}

static void add_work(struct page *page, const struct core *core)
{
    family(page, "device_job", "gauge", "1 for each job that has the device.");
    FOR_EACH (struct device, device, core->devices)
        if (device->lease)
            add_jobs_of(page, core, device);
    family(page, "waiting_jobs", "gauge",
           "Pending jobs that could use the pool. No type stands for any.");
    add_waiting(page, core, "jobs");
    family(page, "waiting_devices", "gauge",
           "The least number of devices that those jobs ask for.");
    add_waiting(page, core, "devices");
    family(page, "events_total", "counter", "Events of the history.");
    for (int action = 0; action < ACTIONS; action++)
        sample(page, core->tally.events[action], "action",
               history_actions[action], nullptr);
    family(page, "fabric_errors_total", "counter",
           "Attach and detach calls that failed.");
    for (size_t i = 0; i < core->conf->fabric_count; i++)
        sample(page, core->domains[i].errors, "fabric",
               core->conf->fabrics[i].section.name, nullptr);
}

char *core_metrics(const struct core *core)
{
    struct page page = {.text = g_string_new(nullptr)};

    add_health(&page, core);
    add_devices(&page, core);
    add_work(&page, core);
    add_histogram(&page, "attach_seconds",
                  "From the call to the fabric until the device is ready.",
                  &core->tally.attaches);
    add_histogram(&page, "grant_seconds",
                  "From a job's start until a node's devices are granted.",
                  &core->tally.grants);
    return g_string_free(page.text, false);
}
