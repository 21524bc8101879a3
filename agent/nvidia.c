/* SPDX-License-Identifier: GPL-2.0-or-later */
/* NVIDIA GPUs. The driver's procfs says nearly everything; its library and
 * commands are used only in short-lived children, as whatever uses them holds
 * the GPUs. Their failure is always an error, never a sign of absence. */
#include "agent/file.h"
#include "agent/nvlibs.h"
#include "agent/vendor.h"
#include "agent/vram.h"

#define DRIVER "%s/proc/driver/nvidia"

enum {
    NVIDIA_MAJOR = 195,
    CONTROL_MINOR = 255,
};

static void add_shared_nodes(const char *root, struct facts *facts)
{
    const int uvm = devnode_major(root, "nvidia-uvm");

    devnodes_add(&facts->shared, "nvidiactl",
                 makedev(NVIDIA_MAJOR, CONTROL_MINOR));
    if (uvm < 0) {
        facts->needs_prepare = true;
        return;
    }
    devnodes_add(&facts->shared, "nvidia-uvm", makedev(uvm, 0));
    devnodes_add(&facts->shared, "nvidia-uvm-tools", makedev(uvm, 1));
}

/* Of a name such as A100-SXM4-40GB. For other models NVML has to be asked. */
static unsigned size_in_name(const char *model)
{
    const char *end = model ? strstr(model, "GB") : nullptr;
    const char *digits = end;

    while (digits && digits > model && g_ascii_isdigit(digits[-1]))
        digits--;
    return digits != end ? (unsigned)strtoul(digits, nullptr, 10) : 0;
}

static bool read_facts(const struct pci *pci, struct facts *facts,
                       struct err *err)
{
    g_autofree char *text =
        file_read(DRIVER "/gpus/%s/information", pci->root, pci->address);
    g_autofree char *number = file_field(text, "Device Minor:");
    g_autofree char *uuid = file_field(text, "GPU UUID:");
    g_autofree char *excluded = file_field(text, "GPU Excluded:");
    g_autofree char *model = file_field(text, "Model:");

    if (!number || !g_ascii_isdigit(*number))
        return err_set(err, "the nvidia driver does not list it");
    g_autofree char *name = g_strconcat("nvidia", number, nullptr);
    devnodes_add(&facts->own, name,
                 makedev(NVIDIA_MAJOR, strtoul(number, nullptr, 10)));
    pci_find_nodes(pci, &facts->own);
    /* Older drivers print question marks for what they do not know yet. */
    if (uuid && g_str_has_prefix(uuid, "GPU-") && !strchr(uuid, '?'))
        g_strlcpy(facts->uuid, uuid, sizeof(facts->uuid));
    else
        facts->needs_prepare = true;
    facts->vram_gb = size_in_name(model);
    add_shared_nodes(pci->root, facts);
    return g_strcmp0(excluded, "Yes") != 0 ||
           err_set(err, "NVreg_ExcludedGpus excludes it");
}

static char *find_command(const char *root, const char *name)
{
    static const char *const places[] = {"usr/bin", "usr/sbin", "sbin",
                                         "usr/local/bin"};

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        if (file_exists("%s/%s/%s", root, places[i], name))
            return g_strdup_printf("%s/%s/%s", root, places[i], name);
    return nullptr;
}

/* Returns the command's output, or NULL. */
static char *run(const char *root, const char *const *words, struct err *err)
{
    g_auto(GStrv) arguments = g_strdupv((char **)words);
    g_autofree char *line = g_strjoinv(" ", arguments);
    g_autofree char *output = nullptr;
    g_autofree char *complaint = nullptr;
    g_autoptr(GError) error = nullptr;
    int status = 0;

    g_free(arguments[0]);
    arguments[0] = find_command(root, words[0]);
    if (!arguments[0]) {
        arguments[0] = g_strdup(words[0]);
        err_set(err, "%s: the command is not installed", line);
    } else if (!g_spawn_sync(nullptr, arguments, nullptr, G_SPAWN_DEFAULT,
                             nullptr, nullptr, &output, &complaint, &status,
                             &error)) {
        err_set(err, "%s: %s", line, error->message);
    } else if (status != 0) {
        err_set(err, "%s failed: %s", line,
                g_strstrip(*complaint ? complaint : output));
    } else {
        return g_strchomp(g_steal_pointer(&output));
    }
    return nullptr;
}

static bool prepare(const struct pci *pci, struct facts *facts, struct err *err)
{
    static const char *const load[] = {"modprobe", "nvidia-uvm", nullptr};

    if (devnode_major(pci->root, "nvidia-uvm") < 0) {
        g_autofree char *output = run(pci->root, load, err);

        if (!output)
            return false;
    }
    return facts->uuid[0] || nvlibs_ask_uuid(pci, facts->uuid, err);
}

static void caution(const char *root)
{
    g_autofree char *text = file_read(DRIVER "/params", root);
    g_autofree char *modify = file_field(text, "ModifyDeviceFiles:");

    if (g_strcmp0(modify, "1") == 0)
        g_message("any user can make nvidia-modprobe reopen a GPU's node for "
                  "a moment: load nvidia with NVreg_ModifyDeviceFiles=0");
}

/* The driver's registry keys are KEY=VALUE;... and ignore letter case. */
static bool switches_scrub_off(const char *keys)
{
    static const char key[] = "RMDisableScrubOnFree";

    while (keys && (keys = strcasestr(keys, key))) {
        keys += strlen(key);
        if (strtoul(keys + strspn(keys, " ="), nullptr, 0) != 0)
            return true;
    }
    return false;
}

static bool scrubs(const struct pci *pci, struct err *err)
{
    g_autofree char *parameters = file_read(DRIVER "/params", pci->root);
    g_autofree char *all = file_read(DRIVER "/registry", pci->root);
    g_autofree char *own =
        file_read(DRIVER "/gpus/%s/registry", pci->root, pci->address);

    if (switches_scrub_off(parameters) || switches_scrub_off(all) ||
        switches_scrub_off(own))
        return err_set(err, "RMDisableScrubOnFree stops the nvidia driver "
                            "from wiping freed memory");
    return true;
}

/* The command, unlike the library, goes through nvidia-persistenced. */
static bool set_persistence(const struct pci *pci, const char *mode,
                            struct err *err)
{
    const char *const words[] = {"nvidia-smi", "-i", pci->address,
                                 "-pm",        mode, nullptr};
    g_autofree char *output = run(pci->root, words, err);

    return output != nullptr;
}

static bool quiesce(const struct pci *pci, bool *changed, struct err *err)
{
    const char *const words[] = {"nvidia-smi",
                                 "-i",
                                 pci->address,
                                 "--query-gpu=persistence_mode",
                                 "--format=csv,noheader",
                                 nullptr};
    g_autofree char *command = find_command(pci->root, words[0]);

    /* Should the daemon hold it all the same, it is found as a holder. */
    if (!command)
        return true;
    g_autofree char *mode = run(pci->root, words, err);
    if (!mode)
        return false;
    if (strcmp(mode, "Disabled") == 0)
        return true;
    if (strcmp(mode, "Enabled") != 0)
        return err_set(err, "nvidia-smi gives its persistence mode as '%s'",
                       mode);
    *changed = true;
    return set_persistence(pci, "0", err);
}

static bool resume(const struct pci *pci, struct err *err)
{
    return set_persistence(pci, "1", err);
}

static const struct vendor_daemon persistenced = {
    .command = "nvidia-persiste",
    .accounts = {"nvidia-persistenced", "nvpd"},
};

const struct vendor vendor_nvidia = {
    .id = 0x10de,
    .guard = {NVIDIA_MAJOR, 0, 63},
    .daemon = &persistenced,
    .read = read_facts,
    .prepare = prepare,
    .caution = caution,
    .memory_used = vram_nvidia,
    .scrubs = scrubs,
    .overwrite = nvlibs_overwrite,
    .memory_size = nvlibs_ask_size,
    .quiesce = quiesce,
    .resume = resume,
    .peers = nvlibs_ask_peers,
};
