/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a job may wish of its devices, beyond their number and type. Each wish
 * is an option of sbatch, srun and salloc. A job's wishes travel as one JSON
 * object from name to text, which only the broker interprets. */
#pragma once

enum wish {
    WISH_REQUIRE,
    WISH_RANK,
    WISH_LENT,
    WISH_PEER,
    WISH_TOPOLOGY,
    WISH_BANDWIDTH,
    WISH_CLASS, /* of a job with several: the one that expressions judge */
    WISHES
};

enum {
    WISHES_MAX = 7 * 1024, /* bytes of the object: it fits in a request */
    WISH_JOBS_MAX = 128,   /* that the broker considers at once */
    WISH_DEVICES_MAX = 4096,
};

/* Its name among a job's SPANK variables. */
#define WISHES_VARIABLE "HOTGRES_WISHES"

struct wish_option {
    const char *name;
    const char *argument; /* NULL if it takes none; its text is then "" */
    const char *usage;    /* NULL if it is no option: the client adds it */
    bool from_file; /* the client replaces @FILE by "@" and the file's text */
    bool widens;    /* it rules out no device, so a start needs no offer */
};

extern const struct wish_option wish_options[WISHES];

/* -1 for a name that no wish has. */
int wish_find(const char *name);
