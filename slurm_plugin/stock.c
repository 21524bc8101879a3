/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm passes over a plugin of another release with a line at info level and
 * loads the stock one. So each of ours says why, as soon as it is opened. */
#include "slurm_plugin/compat/slurm.h"

#include <dlfcn.h>

#include "slurm_plugin/stock.h"

const uint32_t plugin_version = SLURM_VERSION_NUMBER;

static void *stock;

void *stock_symbol(const char *name)
{
    void *symbol = stock ? dlsym(stock, name) : nullptr;

    if (!symbol)
        fatal("hotgres: " STOCK_DIR "/" STOCK_FILE " has no %s", name);
    return symbol;
}

[[gnu::constructor]] static void open_stock(void)
{
    stock = dlopen(STOCK_DIR "/" STOCK_FILE, RTLD_LAZY);
    const uint32_t *running = stock ? dlsym(stock, "plugin_version") : nullptr;
    /* What Slurm will read, rather than a constant folded into the code. */
    const uint32_t built = *(const volatile uint32_t *)&plugin_version;

    if (running && *running != built)
        slurm_error("hotgres: the plugins in " PLUGIN_DIR " were built for "
                    "Slurm %u.%02u.%u, but this is Slurm %u.%02u.%u: rebuild "
                    "them from its source",
                    SLURM_VERSION_MAJOR(built), SLURM_VERSION_MINOR(built),
                    SLURM_VERSION_MICRO(built), SLURM_VERSION_MAJOR(*running),
                    SLURM_VERSION_MINOR(*running),
                    SLURM_VERSION_MICRO(*running));
}

[[gnu::destructor]] static void close_stock(void)
{
    if (stock)
        dlclose(stock);
}
