/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each unit test program defines add_tests(); main() is shared. */
#pragma once

#include <check.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof(*(array))))

void add_tests(TCase *tests);
