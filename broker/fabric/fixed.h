/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The driver for a workstation's own slots. */
#pragma once

#include "broker/fabric/driver.h"

extern const struct fabric_driver fixed_driver;
