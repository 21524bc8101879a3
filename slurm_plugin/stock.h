/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The stock plugin that this one stands in front of. Any thread may call. */
#pragma once

/* Never NULL: a stock plugin without the symbol stops the program. */
void *stock_symbol(const char *name);

/* The stock plugin's version of one of our entry points. */
#ifdef NO_STOCK /* Slurm has none, so this plugin brings a plain one */
#define STOCK(function)                                                        \
    ({                                                                         \
        extern typeof(function) plain_##function;                              \
        plain_##function;                                                      \
    })
#else
#define STOCK(function) ((typeof(&function))stock_symbol(#function))
#endif
