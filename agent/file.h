/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Small files, named by a format. Returned text is the caller's. None of these
 * takes a lock of GLib's, so work on any thread may call them. */
#pragma once

#include <dirent.h>
#include <glib.h>
#include <jansson.h>

#include "common/err.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

bool file_exists(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Without trailing space; NULL, with errno set, if it cannot be read. */
char *file_read(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The rest of the first line of text that begins with key, without the space
 * around it; NULL if there is none, or no text. */
char *file_field(const char *text, const char *key);

/* One write to an attribute of the kernel's. A failure sets errno too. */
bool file_poke(const char *path, const char *text, struct err *err);

enum file_kind {
    FILE_PUBLIC,  /* anyone may read it */
    FILE_PRIVATE, /* only its owner may */
    FILE_DURABLE, /* private, and on the disk when the call returns */
};

/* Readers see the old text or the new. Missing directories are made. */
bool file_replace(const char *path, const char *text, enum file_kind kind,
                  struct err *err);
bool file_replace_json(const char *path, const json_t *value,
                       enum file_kind kind, struct err *err);

/* The object in the file, or an empty one. Damage is logged, so this one is for
 * the main thread only. */
json_t *file_load_json(const char *path);
