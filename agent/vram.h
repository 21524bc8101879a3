/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The vendors' memory_used(), of vendor.h. */
#pragma once

#include "agent/pci.h"

bool vram_nvidia(const struct pci *pci, const GArray *pids, uint64_t *bytes,
                 struct err *err);
bool vram_amd(const struct pci *pci, const GArray *pids, uint64_t *bytes,
              struct err *err);
