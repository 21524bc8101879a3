/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A device is judged by its own best, which no run of bad results wears down,
 * and by the median of its type, which one odd device does not move. Verdicts
 * change only when a result comes in. */
#include "broker/bench.h"

#include "broker/attribute.h"

constexpr double FIGURE_MIN = 1e-6;
constexpr double FIGURE_MAX = 1e9;

/* A link of half the width is below the floor. Latencies vary more. */
constexpr double RATE_FLOOR = 0.7;
constexpr double LATENCY_CEILING = 2.0;

enum {
    FIGURES = 6,
    BY_MAX = 200, /* bytes */
};

static const struct figure {
    const char *name;
    bool latency;
} figures[FIGURES] = {
    {"gflops", false},  {"mem_gbs", false}, {"h2d_gbs", false},
    {"d2h_gbs", false}, {"h2d_us", true},   {"d2h_us", true},
};

/* Figures are all 0, or none is. */
struct bench {
    int64_t time; /* seconds since 1970 */
    char *by;     /* the OpenCL platform and device */
    char *verdict;
    double last[FIGURES]; /* 0 after a wrong result */
    double best[FIGURES];
};

void bench_free(struct bench *bench)
{
    if (!bench)
        return;
    g_free(bench->by);
    g_free(bench->verdict);
    g_free(bench);
}

const char *bench_verdict(const struct device *device)
{
    return device->bench ? device->bench->verdict : nullptr;
}

static bool has_figures(const struct device *device, int type)
{
    return device->bench && device->bench->last[0] > 0 &&
           device->stock->type == type;
}

static void publish(struct core *core, struct device *device, const char *name,
                    json_t *value)
{
    struct err err;

    if (!attribute_set(core, device, ATTRIBUTE_MEASURED, name, value, &err))
        g_warning("%s: %s", device->name, err.text);
}

static void publish_all(struct core *core, struct device *device)
{
    const struct bench *bench = device->bench;

    for (int i = 0; i < FIGURES; i++)
        publish(core, device, figures[i].name,
                bench && bench->last[i] > 0 ? json_real(bench->last[i])
                                            : nullptr);
    publish(core, device, "degraded",
            bench ? json_boolean(bench->verdict) : nullptr);
    persist_device(core, device);
}

static void set_verdict(struct core *core, struct device *device,
                        const char *verdict)
{
    const bool was = device->bench->verdict;

    if (!text_set(&device->bench->verdict, verdict))
        return;
    core->degraded += (verdict != nullptr) - was;
    if (verdict && !was)
        g_warning("%s is degraded: %s", device->name, verdict);
    publish_all(core, device);
}

static int compare(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

/* Of an even number it is the better of the middle two, so that one bad device
 * stands out beside one good one. */
static double median_of_type(const struct core *core, int type, int figure)
{
    g_autoptr(GArray) values = g_array_new(false, false, sizeof(double));

    FOR_EACH (struct device, device, core->devices)
        if (has_figures(device, type))
            g_array_append_val(values, device->bench->last[figure]);
    if (values->len == 0)
        return 0;
    g_array_sort(values, compare);
    return g_array_index(values, double,
                         (values->len - figures[figure].latency) / 2);
}

/* Names the first figure that is well below its reference, or returns NULL. */
static char *fall_short(const double *values, const double *references,
                        const char *reference)
{
    for (int i = 0; i < FIGURES; i++)
        if (figures[i].latency ? values[i] > references[i] * LATENCY_CEILING
                               : values[i] < references[i] * RATE_FLOOR)
            return g_strdup_printf("%s is %g, and %s is %g", figures[i].name,
                                   values[i], reference, references[i]);
    return nullptr;
}

static void judge_type(struct core *core, int type)
{
    double medians[FIGURES];

    for (int i = 0; i < FIGURES; i++)
        medians[i] = median_of_type(core, type, i);
    FOR_EACH (struct device, device, core->devices) {
        if (!has_figures(device, type))
            continue;
        const struct bench *bench = device->bench;
        g_autofree char *verdict =
            fall_short(bench->last, bench->best, "its best");

        if (!verdict)
            verdict = fall_short(bench->last, medians, "its type's median");
        set_verdict(core, device, verdict);
    }
}

static bool read_figures(const json_t *object, double *values, struct err *err)
{
    double read[FIGURES];

    for (int i = 0; i < FIGURES; i++) {
        read[i] = json_number_value(json_object_get(object, figures[i].name));
        if (read[i] < FIGURE_MIN || read[i] > FIGURE_MAX)
            return err_set(err, "%s must be a number from %g to %g",
                           figures[i].name, FIGURE_MIN, FIGURE_MAX);
    }
    memcpy(values, read, sizeof(read));
    return true;
}

static void keep_best(struct bench *bench)
{
    for (int i = 0; i < FIGURES; i++)
        if (!bench->best[i] ||
            (bench->last[i] < bench->best[i]) == figures[i].latency)
            bench->best[i] = bench->last[i];
}

bool bench_record(struct core *core, struct device *device,
                  const json_t *message, struct err *err)
{
    const char *by = text_of(message, "by"), *wrong = text_of(message, "wrong");
    double last[FIGURES] = {};

    if (!by || strlen(by) > BY_MAX)
        return err_set(err, "`by` must be a text of at most %d bytes", BY_MAX);
    if (g_strcmp0(text_of(message, "uuid"),
                  device->uuid ? device->uuid : device->name) != 0)
        return err_set(err, "another device was measured");
    if (!wrong && !read_figures(json_object_get(message, "figures"), last, err))
        return false;
    if (!device->bench)
        device->bench = g_new0(struct bench, 1);
    struct bench *bench = device->bench;
    bench->time = core->now / SECOND;
    text_set(&bench->by, by);
    memcpy(bench->last, last, sizeof(last));
    if (json_is_true(json_object_get(message, "afresh")))
        memset(bench->best, 0, sizeof(bench->best));
    if (wrong)
        set_verdict(core, device, wrong);
    else
        keep_best(bench);
    publish_all(core, device);
    judge_type(core, device->stock->type);
    return true;
}

void bench_forget(struct core *core, struct device *device)
{
    if (!device->bench)
        return;
    core->degraded -= device->bench->verdict != nullptr;
    g_clear_pointer(&device->bench, bench_free);
    publish_all(core, device);
}

static json_t *report_figures(const double *values)
{
    json_t *object = values[0] > 0 ? json_object() : nullptr;

    for (int i = 0; object && i < FIGURES; i++)
        json_object_set_new(object, figures[i].name, json_real(values[i]));
    return object;
}

json_t *bench_report(const struct device *device)
{
    const struct bench *bench = device->bench;

    return bench ? json_pack("{s:I, s:s?, s:o?, s:o?, s:s?}", "time",
                             (json_int_t)bench->time, "by", bench->by,
                             "figures", report_figures(bench->last), "best",
                             report_figures(bench->best), "degraded",
                             bench->verdict)
                 : nullptr;
}

char *bench_dump(const struct device *device)
{
    json_t *report = bench_report(device);
    char *text = report ? json_dumps(report, JSON_COMPACT) : nullptr;

    json_decref(report);
    return text;
}

void bench_restore(struct core *core, struct device *device, const char *text)
{
    json_t *report = text ? json_loads(text, 0, nullptr) : nullptr;
    struct err none;

    if (!report)
        return;
    struct bench *bench = device->bench = g_new0(struct bench, 1);
    bench->time = number_of(report, "time");
    text_set(&bench->by, text_of(report, "by"));
    core->degraded += text_set(&bench->verdict, text_of(report, "degraded"));
    read_figures(json_object_get(report, "figures"), bench->last, &none);
    read_figures(json_object_get(report, "best"), bench->best, &none);
    json_decref(report);
}
