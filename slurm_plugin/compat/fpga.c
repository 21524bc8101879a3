/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a stock gres/fpga would be: a list of devices, and no variables. It
 * links to the stock gres/nic for the entry points that do nothing there
 * either, and in 22.05 for the functions on lists that every GRES plugin has a
 * copy of. Slurm only counts a GRES that has no plugin, so a node without FPGA
 * slots lists no device, and its own FPGAs stay unconfined as they were. */
#include "slurm_plugin/compat/slurm.h"

#include "slurm_plugin/gres/gres.h"

#if !SLURM_SINCE(24, 11)
#include "src/plugins/gres/common/gres_common.h"
#define gres_node_config_load(records, config, list)                           \
    common_node_config_load(records, "fpga", config, list)
#define gres_send_stepd common_send_stepd
#define gres_recv_stepd common_recv_stepd
#endif

const char plugin_name[] = "hotgres FPGA plugin";
const char plugin_type[] = "gres/fpga";

int plain_gres_p_node_config_load(slurm_list *records,
                                  node_config_load_t *config);
void plain_gres_p_send_stepd(buf_t *buffer);
void plain_gres_p_recv_stepd(buf_t *buffer);
slurm_list *plain_gres_p_get_devices(void);
fini_result fini(void);

static slurm_list *devices;

int plain_gres_p_node_config_load(slurm_list *records,
                                  node_config_load_t *config)
{
    bool slots = false;

    FOR_EACH (const gres_slurmd_conf_t, record, records)
        slots |= xstrcmp(record->name, "fpga") == 0 && is_slot(record->file);
    return devices || !slots ? SLURM_SUCCESS
                             : gres_node_config_load(records, config, &devices);
}

void plain_gres_p_send_stepd(buf_t *buffer)
{
    gres_send_stepd(buffer, devices);
}

void plain_gres_p_recv_stepd(buf_t *buffer)
{
    gres_recv_stepd(buffer, &devices);
}

slurm_list *plain_gres_p_get_devices(void)
{
    return devices;
}

fini_result fini(void)
{
    FREE_NULL_LIST(devices);
    return FINI_DONE;
}

/* Their parameters differ by release, and none is read. */
static void set_nothing(void)
{
}

void gres_p_job_set_env(void) __attribute__((alias("set_nothing")));
void gres_p_step_set_env(void) __attribute__((alias("set_nothing")));
void gres_p_task_set_env(void) __attribute__((alias("set_nothing")));
