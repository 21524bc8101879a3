/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Examines the host that `hotgres check` runs on. It only reads. */
#include <elf.h>
#include <glob.h>
#include <link.h>
#include <munge.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "broker/cli/site/findings.h"
#include "common/paths.h"

enum {
    BRIDGE_FIRST_WINDOW =
        7, /* lines of `resource` before it are BARs and ROM */
    RESOURCE_PREFETCH = 0x2000,
    WINDOW_MIN = 1 << 30,
};

/* The bytes at that place in the file, or NULL. */
static const void *at(GMappedFile *file, uint64_t offset, uint64_t size)
{
    const size_t length = g_mapped_file_get_length(file);

    return offset <= length && size <= length - offset
               ? g_mapped_file_get_contents(file) + offset
               : nullptr;
}

/* A plugin's plugin_version, or 0. Only Slurm's own programs can load one. */
static uint32_t plugin_release(const char *path)
{
    static const char wanted[] = "plugin_version";
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, nullptr);
    const ElfW(Ehdr) *head = file ? at(file, 0, sizeof(*head)) : nullptr;
    const ElfW(Shdr) *sections =
        head ? at(file, head->e_shoff, head->e_shnum * sizeof(*sections))
             : nullptr;

    for (int i = 0; sections && i < head->e_shnum; i++) {
        const ElfW(Shdr) *table = &sections[i];
        const ElfW(Sym) *symbols = at(file, table->sh_offset, table->sh_size);

        if (table->sh_type != SHT_DYNSYM || !symbols ||
            table->sh_link >= head->e_shnum)
            continue;
        for (size_t j = 0; j < table->sh_size / sizeof(*symbols); j++) {
            const ElfW(Sym) *symbol = &symbols[j];
            const char *name =
                at(file, sections[table->sh_link].sh_offset + symbol->st_name,
                   sizeof(wanted));

            if (!name || memcmp(name, wanted, sizeof(wanted)) != 0 ||
                symbol->st_shndx >= head->e_shnum)
                continue;
            const ElfW(Shdr) *home = &sections[symbol->st_shndx];
            const uint32_t *release =
                at(file, symbol->st_value - home->sh_addr + home->sh_offset,
                   sizeof(*release));
            return release ? *release : 0;
        }
    }
    return 0;
}

static char *release_name(uint32_t release)
{
    return g_strdup_printf("Slurm %u.%02u.%u", release >> 16,
                           release >> 8 & 255, release & 255);
}

static void examine_plugins(json_t *findings)
{
    static const char *const plugins[] = {
        PLUGIN_DIR "/gres_gpu.so",     PLUGIN_DIR "/gres_fpga.so",
        PLUGIN_DIR "/gres_nic.so",     PLUGIN_DIR "/select_cons_tres.so",
        PLUGIN_DIR "/prep_hotgres.so", PLUGIN_DIR "/spank_hotgres.so"};
    const uint32_t stock = plugin_release(STOCK_DIR "/gres_gpu.so");
    g_autofree char *running = release_name(stock);

    if (!stock)
        finding_add(findings, LEVEL_ERROR, "plugins",
                    "install Slurm, or rebuild hotgres with "
                    "--with-slurm-plugindir",
                    "Slurm's own plugins are not in " STOCK_DIR);
    for (size_t i = 0; stock && i < G_N_ELEMENTS(plugins); i++) {
        const uint32_t release = plugin_release(plugins[i]);
        g_autofree char *built = release_name(release);

        if (!release)
            finding_add(findings, LEVEL_ERROR, "plugins",
                        "install hotgres-slurm on every host that has Slurm",
                        "%s is missing or damaged", plugins[i]);
        else if (release != stock)
            finding_add(findings, LEVEL_ERROR, "plugins",
                        "rebuild hotgres from the source of this Slurm",
                        "%s was built for %s, but this is %s", plugins[i],
                        built, running);
    }
    finding_pass(findings, "plugins", running);
}

static void examine_munge(json_t *findings, const struct conf *conf)
{
    munge_ctx_t context = munge_ctx_create();
    char *credential = nullptr;

    if (context && conf->broker.munge_socket)
        munge_ctx_set(context, MUNGE_OPT_SOCKET, conf->broker.munge_socket);
    const munge_err_t status = munge_encode(&credential, context, nullptr, 0);
    if (status != EMUNGE_SUCCESS)
        finding_add(findings, LEVEL_ERROR, "munge",
                    "start munged, or set munge_socket in hotgres.conf",
                    "munged does not answer: %s", munge_strerror(status));
    finding_pass(findings, "munge", "munged answers");
    free(credential);
    g_clear_pointer(&context, munge_ctx_destroy);
}

static bool has_wide_window(const char *resource)
{
    g_autofree char *text = nullptr;

    if (!g_file_get_contents(resource, &text, nullptr, nullptr))
        return false;
    g_auto(GStrv) rows = g_strsplit(text, "\n", -1);
    for (guint i = BRIDGE_FIRST_WINDOW; i < g_strv_length(rows); i++) {
        char *rest = nullptr;
        const uint64_t start = g_ascii_strtoull(rows[i], &rest, 16);
        const uint64_t end = g_ascii_strtoull(rest, &rest, 16);

        if ((g_ascii_strtoull(rest, nullptr, 16) & RESOURCE_PREFETCH) &&
            start && end - start + 1 >= WINDOW_MIN)
            return true;
    }
    return false;
}

/* Which bridge a device will arrive at is not known here, so this finds only
 * the usual case, in which nobody has reserved a window at all. */
static void examine_windows(json_t *findings)
{
    glob_t bridges = {};
    bool wide = false;

    glob("/sys/bus/pci/devices/*/secondary_bus_number", 0, nullptr, &bridges);
    for (size_t i = 0; !wide && i < bridges.gl_pathc; i++) {
        g_autofree char *bridge = g_path_get_dirname(bridges.gl_pathv[i]);
        g_autofree char *resource =
            g_build_filename(bridge, "resource", nullptr);

        wide = has_wide_window(resource);
    }
    globfree(&bridges);
    if (!wide)
        finding_add(findings, LEVEL_WARNING, "windows",
                    "boot with pci=realloc,hpmmioprefsize=SIZE, a size that "
                    "holds a GPU's largest BAR, or reserve it in the firmware",
                    "no PCI bridge has a prefetchable window of 1 GiB, so a "
                    "GPU's memory may not fit");
    finding_pass(findings, "windows",
                 "a PCI bridge has a window of 1 GiB or "
                 "more for hot-plugged devices");
}

static void examine_node(json_t *findings)
{
    static const char *const files[] = {GUARD_FILE, AGENT_SOCKET,
                                        SLOT_PREFIX "0"};

    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (access(files[i], F_OK) != 0)
            finding_add(findings, LEVEL_ERROR, "agent",
                        "start hotgres-agent, and then slurmd", "%s is missing",
                        files[i]);
    finding_pass(findings, "agent", "it has made this node's slots");
    examine_windows(findings);
}

/* Whether the host, which may be NULL or have a domain, has that short name. */
static bool is_named(const char *name, const char *host)
{
    return host && strcspn(host, ".") == strlen(name) &&
           g_ascii_strncasecmp(host, name, strlen(name)) == 0;
}

void examine_host(json_t *findings, const struct conf *conf)
{
    g_autofree char *name =
        g_strndup(g_get_host_name(), strcspn(g_get_host_name(), "."));
    struct stat status;

    if (stat(conf->path, &status) == 0 && !(status.st_mode & S_IROTH))
        finding_add(findings, LEVEL_ERROR, "hotgres.conf", "chmod a+r it",
                    "not everybody can read %s", conf->path);
    finding_pass(findings, "hotgres.conf", conf->path);
    examine_plugins(findings);
    examine_munge(findings, conf);
    if (is_named(name, conf->broker.host) ||
        is_named(name, conf->broker.standby))
        examine_store(findings, &conf->broker);
    if (conf_find_node(conf, name) >= 0)
        examine_node(findings);
}
