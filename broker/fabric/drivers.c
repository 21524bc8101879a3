/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every driver that `driver =` can name. */
#include "broker/fabric/driver.h"
#include "broker/fabric/expether.h"
#include "broker/fabric/fixed.h"
#include "broker/fabric/virt.h"

const struct fabric_driver *const fabric_drivers[] = {
    &expether_driver, &libvirt_driver, &fixed_driver,  &redfish_driver,
    &liqid_driver,    &cdim_driver,    &script_driver, nullptr,
};
