/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "common/class.h"

#include <string.h>

const char *const class_names[] = {"gpu", "fpga", "nic", nullptr};

const struct class_facts class_facts[DEVICE_CLASSES] = {
    [DEVICE_GPU] = {GPUS_VARIABLE, 0, SLOT_MAX},
    [DEVICE_FPGA] = {"HOTGRES_FPGAS", 40, 16},
    [DEVICE_NIC] = {"HOTGRES_NICS", 56, 8},
};

int class_find(const char *name)
{
    FOR_CLASSES (class)
        if (name && strcmp(name, class_names[class]) == 0)
            return (int)class;
    return -1;
}
