/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The replies of Liqid's Director, as manager.h has them. */
#include "tests/fuzz/manager.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_driver("driver=liqid", "", data, size);
}
