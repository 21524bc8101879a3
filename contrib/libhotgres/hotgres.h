/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * libhotgres: what the ranks of "srun --mpi=pmix" know of each other's
 * devices, and memory that they share. libhotgres(3) is the manual.
 *
 * A call that fails returns NULL or -1, and hotgres_error() says why. One
 * thread at a time may call; any thread may load from and store to a region.
 * A "collective" call is made by every rank, in the same order.
 */
#ifndef HOTGRES_H
#define HOTGRES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct hotgres_job;

enum hotgres_use {
    HOTGRES_MAP_ONLY,
    HOTGRES_REGIONS, /* also connect the ranks, for regions, locks, barriers */
};

/* Collective. A process is in one job at a time. */
struct hotgres_job *hotgres_join(enum hotgres_use use);

/* Collective. Frees the job, its map and its regions, also when it fails. */
int hotgres_leave(struct hotgres_job *job);

/* Why this thread's last failed call failed. */
const char *hotgres_error(void);

int hotgres_rank(const struct hotgres_job *job);
int hotgres_size(const struct hotgres_job *job);

/* The map. It is the same in every rank, and belongs to the job. */

struct hotgres_device {
    const char *name;
    const char *host;
    const char *device_class; /* "gpu", "fpga" or "nic" */
    const char *type;
    const char *uuid;       /* or NULL */
    const char *peer_group; /* or NULL */
    const char *address;    /* on the host's PCI bus, or NULL */
};

struct hotgres_circuit {
    const char *port; /* the network interface on this rank's host */
    const char *peer_host;
    const char *peer_address;
    int index; /* the two ends' places in the job's topology */
    int peer_index;
    uint64_t rate; /* in bit/s */
};

struct hotgres_member {
    const char *host;
    int n_devices;
    const int *devices; /* indices into the map's devices */
    int n_circuits;
    const struct hotgres_circuit *circuits;
};

struct hotgres_map {
    int n_ranks;
    const struct hotgres_member *ranks;
    const int *rank_ring; /* each rank once, near ones side by side */
    int n_devices;
    const struct hotgres_device *devices; /* each once, though ranks share it */
    const int *device_ring;
};

const struct hotgres_map *hotgres_map(const struct hotgres_job *job);

/* Links between two of the map's devices: 0 to itself, 1 in a peer group. */
int hotgres_distance(const struct hotgres_job *job, int a, int b);

/*
 * Shared regions, under release consistency: what a rank stored before
 * hotgres_unlock() or hotgres_barrier(), a rank sees after it has taken that
 * lock or passed that barrier. Ranks may write different bytes of one page.
 * A system call or a device cannot use a region's memory: copy it first.
 *
 * Once a rank has died, these calls fail, and an access that needs one of
 * its pages raises SIGBUS.
 */

enum {
    HOTGRES_LOCKS = 4096, /* locks are numbered from 0, and always exist */
};

/* Collective. Zeroed, page-aligned, and at one address in every rank. */
void *hotgres_alloc(struct hotgres_job *job, size_t size);

/* Collective. */
int hotgres_free(struct hotgres_job *job, void *region);

/*
 * The rank that keeps the page at an address, and uses it at no cost. Of a
 * region of P pages, rank R keeps the Rth run of ceil(P / ranks) pages.
 */
int hotgres_home(const struct hotgres_job *job, const void *address);

int hotgres_lock(struct hotgres_job *job, int lock);
int hotgres_unlock(struct hotgres_job *job, int lock);

/* Collective. */
int hotgres_barrier(struct hotgres_job *job);

/* "verbs" or "tcp"; NULL with HOTGRES_MAP_ONLY. */
const char *hotgres_transport(const struct hotgres_job *job);

#ifdef __cplusplus
}
#endif

#endif
