/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Any bytes as an expression: it is refused with a cause, or its value depends
 * on nothing but the device. */
#include "broker/expr.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct core *core = core_new(fuzz_conf(), nullptr, nullptr, 1, 0);
    struct device *known =
        device_new(core, core->domains->stocks, "a", nullptr);
    struct device *bare = device_new(core, core->domains->stocks, "b", nullptr);
    g_autofree char *text = g_strndup((const char *)data, size);
    struct err err = {""};
    double values[3] = {};

    attribute_set(core, known, ATTRIBUTE_MEASURED, "gflops", json_real(2),
                  &err);
    struct expr *expr = expr_new(core, text, &err);
    g_assert(expr || *err.text);
    if (expr) {
        const bool first = expr_evaluate(expr, known, &values[0]);

        expr_evaluate(expr, bare, &values[1]);
        g_assert(expr_evaluate(expr, known, &values[2]) == first);
        g_assert(!first || values[0] == values[2]);
        expr_free(expr);
    }
    core_free(core);
    return 0;
}
