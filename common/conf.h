/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres.conf, checked and immutable, so any thread may read it. It owns all
 * that it points to. Names are looked up without regard to letter case, and
 * messages use the file's spelling. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "common/class.h"
#include "common/err.h"

enum {
    CONF_TYPES_MAX = 64,
    CONF_FABRICS_PER_NODE_MAX = 8,
};

/* Every section begins with this. */
struct conf_section {
    char *name;
    int line;
};

struct conf_list {
    char **items;
    size_t count;
};

/* How a device that no host has seen yet is told from others that arrive. */
enum conf_identify {
    CONF_IDENTIFY_PORT,
    CONF_IDENTIFY_ARRIVAL,
};

/* Keys that only some drivers take are NULL or 0 when absent. */
struct conf_fabric {
    struct conf_section section;
    char *driver, *url, *user, *password_file, *ca_file;
    char *apply_url, *command, *dialect;
    int timeout;    /* seconds per call */
    int host_limit; /* 0: what the fabric reports */
    enum conf_identify identify;
    struct conf_list ignore; /* ids of devices that are not the pool's */
};

enum conf_clear {
    CONF_CLEAR_AUTO, /* as the vendor's table says */
    CONF_CLEAR_NONE,
};

struct conf_type {
    struct conf_section section;
    uint32_t pci_id; /* vendor << 16 | device */
    enum device_class class;
    enum conf_clear clear;
    struct conf_list char_drivers; /* names in /proc/devices */
    struct conf_list attributes;   /* each NAME=VALUE */
};

/* Gives one device its name, and a type where the fabric cannot tell. */
struct conf_device {
    struct conf_section section;
    char *fabric, *id, *type; /* type may be NULL */
    char *home;               /* the node of its owner, or NULL */
    struct conf_list attributes;
};

/* A node's place in one fabric: a line of a [hosts] section. */
struct conf_port {
    struct conf_section section; /* named for the fabric */
    char *node_name, *id;
    int node, fabric; /* indices */
};

enum conf_switch {
    CONF_ON,
    CONF_OFF,
};

enum conf_consent {
    CONF_LEND_OFF,
    CONF_LEND_ON,
};

/* Named for a node that is home to owned devices. */
struct conf_lender {
    struct conf_section section;
    char *owner;
    enum conf_consent
        lend;              /* until `hotgres lend` or `reclaim` has been used */
    int settle, grace;     /* seconds */
    int cpu_limit;         /* percent of all CPUs */
    int vram_limit;        /* MiB */
    enum conf_switch vram; /* off: only that of fixed devices is read */
    struct conf_list hours;
};

struct conf_node {
    const char *name;
    const struct conf_lender *lender; /* or NULL */
    const struct conf_port *ports;
    size_t port_count;
};

/* What programs a switch with virtual circuits. */
enum conf_driver {
    CONF_DRIVER_NONE,
    CONF_DRIVER_BRIDGE,
};

/* A [switch] section. */
struct conf_bridge {
    struct conf_section section;
    enum conf_driver driver;
};

/* What gives devices a direct path to each other. */
enum conf_peer {
    CONF_PEER_SWITCH,
    CONF_PEER_NVLINK,
    CONF_PEER_RING, /* the only one that holds between hosts */
    CONF_PEER_NONE,
};

struct conf_enclosure {
    struct conf_section section;
    char *id;                 /* the fabric's name for it; NULL: the same */
    struct conf_list devices; /* names or ids, where the fabric cannot tell */
    enum conf_peer peer;
};

/* A [peers] section. */
struct conf_group {
    struct conf_section section;
    enum conf_peer kind;
    struct conf_list devices, enclosures;
};

/* A line of a [links] section, as written. struct topo has its meaning. */
struct conf_link {
    struct conf_section section;
    char *from, *to;
};

struct conf_broker {
    struct conf_section section;
    char *host, *user, *slurm_user, *state_dir;
    char *munge_socket;      /* NULL: munge's default */
    struct conf_list admins; /* users, and groups as @NAME */
    char *standby;           /* another host that runs a broker, or NULL */
    char *database_file;     /* NULL: SQLite in state_dir */
    char *fence_command;     /* or NULL */
    int fence_after, fence_timeout; /* seconds */
    int port;
    int attach_timeout, detach_timeout; /* seconds */
    enum conf_switch steering;
    int history_limit; /* events */
    enum conf_switch metrics;
    struct conf_list metrics_address; /* a broker takes the first it has */
    int metrics_port;
    char *circuit_network;
    uint32_t circuit_base, circuit_addresses; /* its first, and how many */
};

struct conf {
    char *path;
    struct conf_broker broker;
    struct conf_fabric *fabrics;
    struct conf_type *types;
    struct conf_device *devices;
    struct conf_port *ports; /* sorted by node */
    struct conf_node *nodes; /* sorted by name */
    size_t fabric_count, type_count, device_count, port_count, node_count;
    struct conf_bridge *bridges;
    struct conf_enclosure *enclosures;
    struct conf_group *groups;
    struct conf_link *links;
    size_t bridge_count, enclosure_count, group_count, link_count;
    struct topo *topo;
    struct conf_lender *lenders;
    size_t lender_count;
};

extern const char *const conf_peer_names[];

/* A NULL path means $HOTGRES_CONF, or else the installed place. On failure
 * both return NULL, and the error reads "FILE:LINE: cause". */
struct conf *conf_load(const char *path, struct err *err);
struct conf *conf_read(FILE *file, const char *path, struct err *err);
void conf_free(struct conf *conf);
const char *conf_path(const char *path); /* what conf_load() would open */

/* Each returns an index, or -1. The name may be NULL. */
int conf_find_fabric(const struct conf *conf, const char *name);
int conf_find_type(const struct conf *conf, const char *name);
int conf_find_type_of(const struct conf *conf, enum device_class class,
                      const char *name);
int conf_find_node(const struct conf *conf, const char *name);
int conf_find_port(const struct conf *conf, int node, int fabric);
int conf_find_pci_id(const struct conf *conf, uint32_t pci_id);

/* Whether its devices are in its one host for good. */
#define CONF_FIXED_DRIVER "fixed"
bool conf_is_fixed(const struct conf_fabric *fabric);

/* Whether uid is root or the named account, which need not exist here. */
bool conf_is_root_or(const char *user, uid_t uid);
