/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The deviation of a harmonic mean is its standard error. */
#include "contrib/workload/summary.h"

#include <glib.h>
#include <math.h>

static int compare(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static void add(json_t *report, const char *kind, const char *name,
                double value)
{
    g_autofree char *key = g_strjoin("_", kind, name, nullptr);

    json_object_set_new(report, key, json_real(value));
}

void summary_add(json_t *report, const char *name, double *values, size_t count,
                 bool rates)
{
    static const char *const quartiles[] = {"min", "firstquartile", "median",
                                            "thirdquartile", "max"};
    const double freedom = (double)MAX(count - 1, 1);
    double mean = 0, squares = 0;

    qsort(values, count, sizeof(*values), compare);
    for (size_t i = 0; i < G_N_ELEMENTS(quartiles); i++) {
        const size_t place = i * (count - 1);

        add(report, quartiles[i], name,
            (values[place / 4] + values[(place + 3) / 4]) / 2);
    }
    for (size_t i = 0; i < count; i++)
        mean += (rates ? 1 / values[i] : values[i]) / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += pow((rates ? 1 / values[i] : values[i]) - mean, 2);
    add(report, rates ? "harmonic_mean" : "mean", name,
        rates ? 1 / mean : mean);
    add(report, rates ? "harmonic_stddev" : "stddev", name,
        rates ? sqrt(squares) / freedom / (mean * mean)
              : sqrt(squares / freedom));
}
