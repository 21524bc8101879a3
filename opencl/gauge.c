/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres-gauge is the job of `hotgres bench`. It measures the job's one pool
 * GPU and prints a line of JSON. Every word that is computed or moved is
 * checked, outside the timing, and one wrong word means no figures at all. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "opencl/accel.h"

enum {
    MIB = 1 << 20,
    BUFFER_MAX = 256 * MIB, /* well past the caches of a GPU */
    TRIALS = 5,             /* a rate is the best of these */
    PINGS = 4 * ACCEL_GROUP,
    SEEDS = 64,
    CHAINS = 32,
    ROUNDS = 1024,
    WRONG_RESULT = 1, /* an error code */
};

constexpr float CHURN_CONSTANT = -1.9F;
/* In seconds: a launch costs nothing beside it. */
constexpr double LONG_ENOUGH = 0.02;

static const char kernels[] = {
#embed "gauge.cl"
    , 0};

struct gauge {
    struct accel *accel;
    size_t size; /* of the next three */
    cl_uint *host;
    cl_mem near, far;
    cl_mem wrong; /* a count */
    cl_uint key;  /* of the pattern; no two trials have the same */
    cl_uint churned[SEEDS];
};

/* Works on so many words, and gives the time that counts. */
typedef bool trial(struct gauge *gauge, size_t words, double *seconds,
                   GError **error);

static cl_uint pattern(cl_uint index, cl_uint key)
{
    return (index + key) * 2654435761U ^ key;
}

static cl_uint churn(int seed)
{
    cl_uint sum = 0;

    for (int chain = 0; chain < CHAINS; chain++) {
        float x = (float)(seed * CHAINS + chain) * 0x1p-12F;
        cl_uint bits = 0;

        for (int i = 0; i < ROUNDS; i++)
            x = fmaf(x, x, CHURN_CONSTANT);
        memcpy(&bits, &x, sizeof(bits));
        sum += bits;
    }
    return sum;
}

static bool stop(struct gauge *gauge, double began, double *seconds,
                 GError **error)
{
    const bool ok = accel_wait(gauge->accel, error);

    *seconds = accel_clock() - began;
    return ok;
}

static bool judge(size_t wrong, size_t words, GError **error)
{
    if (wrong > 0)
        g_set_error(error, ACCEL_ERROR, WRONG_RESULT,
                    "%zu of %zu words are wrong", wrong, words);
    return wrong == 0;
}

static void paint_host(struct gauge *gauge, size_t words)
{
    gauge->key++;
    for (size_t i = 0; i < words; i++)
        gauge->host[i] = pattern(i, gauge->key);
}

static bool paint_device(struct gauge *gauge, size_t words, GError **error)
{
    gauge->key++;
    accel_run(gauge->accel, "paint", words,
              (struct accel_argument[]){
                  ACCEL_ARGUMENT(gauge->near), ACCEL_ARGUMENT(gauge->key), {}});
    return accel_wait(gauge->accel, error);
}

static bool inspect_host(const struct gauge *gauge, size_t words,
                         GError **error)
{
    size_t wrong = 0;

    for (size_t i = 0; i < words; i++)
        wrong += gauge->host[i] != pattern(i, gauge->key);
    return judge(wrong, words, error);
}

static bool inspect_device(struct gauge *gauge, cl_mem buffer, size_t words,
                           GError **error)
{
    cl_uint wrong = 0;

    accel_fill(gauge->accel, gauge->wrong, sizeof(wrong), 0);
    accel_run(gauge->accel, "inspect", words,
              (struct accel_argument[]){ACCEL_ARGUMENT(buffer),
                                        ACCEL_ARGUMENT(gauge->key),
                                        ACCEL_ARGUMENT(gauge->wrong),
                                        {}});
    accel_read(gauge->accel, gauge->wrong, 0, sizeof(wrong), &wrong);
    return accel_wait(gauge->accel, error) && judge(wrong, words, error);
}

static bool try_arithmetic(struct gauge *gauge, size_t words, double *seconds,
                           GError **error)
{
    const cl_uint seeds = SEEDS, rounds = ROUNDS;
    const cl_float constant = CHURN_CONSTANT;
    size_t wrong = 0;

    if (!paint_device(gauge, words, error))
        return false;
    const double began = accel_clock();
    accel_run(gauge->accel, "churn", words,
              (struct accel_argument[]){ACCEL_ARGUMENT(gauge->near),
                                        ACCEL_ARGUMENT(seeds),
                                        ACCEL_ARGUMENT(rounds),
                                        ACCEL_ARGUMENT(constant),
                                        {}});
    if (!stop(gauge, began, seconds, error))
        return false;
    accel_read(gauge->accel, gauge->near, 0, words * sizeof(cl_uint),
               gauge->host);
    if (!accel_wait(gauge->accel, error))
        return false;
    for (size_t i = 0; i < words; i++)
        wrong += gauge->host[i] != gauge->churned[i % SEEDS];
    return judge(wrong, words, error);
}

static bool try_memory(struct gauge *gauge, size_t words, double *seconds,
                       GError **error)
{
    if (!paint_device(gauge, words, error))
        return false;
    const double began = accel_clock();
    accel_run(gauge->accel, "copy", words / 4,
              (struct accel_argument[]){
                  ACCEL_ARGUMENT(gauge->near), ACCEL_ARGUMENT(gauge->far), {}});
    return stop(gauge, began, seconds, error) &&
           inspect_device(gauge, gauge->far, words, error);
}

static bool try_upload(struct gauge *gauge, size_t words, double *seconds,
                       GError **error)
{
    paint_host(gauge, words);
    const double began = accel_clock();
    accel_write(gauge->accel, gauge->near, 0, words * sizeof(cl_uint),
                gauge->host);
    return stop(gauge, began, seconds, error) &&
           inspect_device(gauge, gauge->near, words, error);
}

static bool try_download(struct gauge *gauge, size_t words, double *seconds,
                         GError **error)
{
    if (!paint_device(gauge, words, error))
        return false;
    const double began = accel_clock();
    accel_read(gauge->accel, gauge->near, 0, words * sizeof(cl_uint),
               gauge->host);
    return stop(gauge, began, seconds, error) &&
           inspect_host(gauge, words, error);
}

static int compare_times(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

/* Moves up to PINGS words one at a time, and gives the median time. */
static bool ping(struct gauge *gauge, bool up, size_t words, double *seconds,
                 GError **error)
{
    double times[PINGS];

    for (size_t i = 0; i < words; i++) {
        const size_t size = sizeof(cl_uint);
        const double began = accel_clock();

        if (up)
            accel_write(gauge->accel, gauge->near, i * size, size,
                        &gauge->host[i]);
        else
            accel_read(gauge->accel, gauge->near, i * size, size,
                       &gauge->host[i]);
        if (!stop(gauge, began, &times[i], error))
            return false;
    }
    qsort(times, words, sizeof(*times), compare_times);
    *seconds = times[words / 2];
    return true;
}

static bool try_ping_up(struct gauge *gauge, size_t words, double *seconds,
                        GError **error)
{
    paint_host(gauge, words);
    return ping(gauge, true, words, seconds, error) &&
           inspect_device(gauge, gauge->near, words, error);
}

static bool try_ping_down(struct gauge *gauge, size_t words, double *seconds,
                          GError **error)
{
    return paint_device(gauge, words, error) &&
           ping(gauge, false, words, seconds, error) &&
           inspect_host(gauge, words, error);
}

/* The transfers come first, since the other checks rely on them. */
static const struct figure {
    const char *name, *what;
    trial *try;
    double work; /* operations or bytes for a word; 0 for a latency */
    bool grows;  /* from a few words until a trial is long enough */
} figures[] = {
    {"d2h_gbs", "copying from the device", try_download, 4, false},
    {"h2d_gbs", "copying to the device", try_upload, 4, false},
    {"d2h_us", "reading single words", try_ping_down, 0, false},
    {"h2d_us", "writing single words", try_ping_up, 0, false},
    {"mem_gbs", "copying within the device", try_memory, 8, false},
    {"gflops", "computing", try_arithmetic, 2.0 * (CHAINS * ROUNDS), true},
};

static bool best_time(struct gauge *gauge, trial *try, size_t words,
                      double *best, GError **error)
{
    *best = INFINITY;
    for (int i = 0; i < TRIALS; i++) {
        double seconds = 0;

        if (!try(gauge, words, &seconds, error))
            return false;
        *best = MIN(*best, seconds);
    }
    return true;
}

static json_t *measure(struct gauge *gauge, const struct figure *figure,
                       GError **error)
{
    const size_t most = gauge->size / sizeof(cl_uint);
    size_t words = figure->grows || !figure->work ? PINGS : most;
    double seconds = 0;

    while (best_time(gauge, figure->try, words, &seconds, error)) {
        if (!figure->work)
            return json_real(seconds * 1e6);
        if (words == most || seconds >= LONG_ENOUGH)
            return json_real(figure->work * (double)words / seconds / 1e9);
        words = MIN(words * 4, most);
    }
    g_prefix_error(error, "%s: ", figure->what);
    return nullptr;
}

static bool measure_all(struct accel *accel, json_t *results, GError **error)
{
    const size_t room = MIN(accel->memory / 8, accel->largest) / MIB * MIB;
    struct gauge gauge = {.accel = accel, .size = CLAMP(room, MIB, BUFFER_MAX)};

    if (!accel_open(accel, kernels, error))
        return false;
    gauge.host = accel_pin(accel, gauge.size);
    gauge.near = accel_buffer(accel, gauge.size, nullptr);
    gauge.far = accel_buffer(accel, gauge.size, nullptr);
    gauge.wrong = accel_buffer(accel, sizeof(cl_uint), nullptr);
    for (int seed = 0; seed < SEEDS; seed++)
        gauge.churned[seed] = churn(seed);
    if (!accel_wait(accel, error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        if (json_object_set_new(results, figures[i].name,
                                measure(&gauge, &figures[i], error)) != 0)
            return *error ? false
                          : accel_fail(error, "%s took no time at all",
                                       figures[i].what);
    return true;
}

static bool run(json_t *report, GError **error)
{
    g_autoptr(GPtrArray) list = accel_list();
    g_autoptr(GPtrArray) own = accel_of_job(list, error);

    if (!own)
        return false;
    if (own->len != 1)
        return accel_fail(error, "it needs a job with exactly one pool GPU");
    struct accel *accel = own->pdata[0];
    json_object_set_new(report, "uuid", json_string(accel->pool_uuid));
    json_object_set_new(report, "by", json_string(accel->name));
    return measure_all(accel, json_object_get(report, "figures"), error);
}

int main(void)
{
    json_t *report = json_pack("{s{}}", "figures");
    g_autoptr(GError) error = nullptr;
    const bool ok = run(report, &error);

    if (!ok && error->code == WRONG_RESULT) {
        json_object_del(report, "figures");
        json_object_set_new(report, "wrong", json_string(error->message));
    }
    if (ok || error->code == WRONG_RESULT) {
        json_dumpf(report, stdout, JSON_REAL_PRECISION(4));
        putchar('\n');
    } else {
        fprintf(stderr, "hotgres-gauge: %s\n", error->message);
    }
    json_decref(report);
    return !ok;
}
