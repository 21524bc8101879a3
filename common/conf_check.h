/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the reader of hotgres.conf shares with its checks. */
#pragma once

#include "common/conf.h"

/* Checks the sections against each other, and builds the table of nodes. */
bool conf_check(struct conf *conf, struct err *err);

/* Sets "FILE:LINE: cause" and returns false. */
bool conf_refuse(const struct conf *conf, int line, struct err *err,
                 const char *format, ...) __attribute__((format(printf, 4, 5)));

/* The part of conf_check() for [lender] sections, once the nodes are known. */
bool conf_check_lending(struct conf *conf, struct err *err);
