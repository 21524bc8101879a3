/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Only a FILE_DURABLE write waits for a disk. */
#include "agent/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_PATH(path, format)                                              \
    char path[PATH_MAX];                                                       \
    va_list arguments;                                                         \
    va_start(arguments, format);                                               \
    vsnprintf(path, sizeof(path), format, arguments);                          \
    va_end(arguments)

bool file_exists(const char *format, ...)
{
    FORMAT_PATH(path, format);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

char *file_read(const char *format, ...)
{
    FORMAT_PATH(path, format);
    g_autoptr(FILE) file = fopen(path, "re");
    g_autofree char *text = nullptr;
    size_t size = 0;

    if (!file)
        return nullptr;
    /* NOLINTBEGIN(clang-analyzer-unix.*): blind to g_autoptr and g_autofree */
    if (getdelim(&text, &size, '\0', file) < 0)
        return ferror(file) ? nullptr : g_strdup("");
    return g_strchomp(g_steal_pointer(&text));
    /* NOLINTEND(clang-analyzer-unix.*) */
}

char *file_field(const char *text, const char *key)
{
    const size_t length = strlen(key);

    while (text && strncmp(text, key, length) != 0) {
        text = strchr(text, '\n');
        text = text ? text + 1 : nullptr;
    }
    if (!text)
        return nullptr;
    char *value = g_strndup(text + length, strcspn(text + length, "\n"));
    return g_strstrip(value);
}

static bool write_text(const char *path, int flags, mode_t mode,
                       const char *text, struct err *err)
{
    const int fd = open(path, O_WRONLY | O_CLOEXEC | flags, mode);
    const ssize_t length = (ssize_t)strlen(text);

    if (fd < 0)
        return err_set(err, "open %s: %s", path, strerror(errno));
    const ssize_t written = write(fd, text, length);
    const int cause = written < 0 ? errno : ENOSPC;
    close(fd);
    if (written == length)
        return true;
    err_set(err, "write %s: %s", path, strerror(cause));
    errno = cause;
    return false;
}

bool file_poke(const char *path, const char *text, struct err *err)
{
    return write_text(path, 0, 0, text, err);
}

static bool sync_directory(const char *path, struct err *err)
{
    const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const bool synced = (fd >= 0 && fsync(fd) == 0) ||
                        err_set(err, "sync %s: %s", path, strerror(errno));

    if (fd >= 0)
        close(fd);
    return synced;
}

bool file_replace(const char *path, const char *text, enum file_kind kind,
                  struct err *err)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *draft = g_strconcat(path, ".new", nullptr);
    const int flags = O_CREAT | O_TRUNC | (kind == FILE_DURABLE ? O_SYNC : 0);

    if (g_mkdir_with_parents(directory, 0755) != 0)
        return err_set(err, "make %s: %s", directory, strerror(errno));
    if (!write_text(draft, flags, kind == FILE_PUBLIC ? 0644 : 0600, text, err))
        return false;
    if (rename(draft, path) != 0)
        return err_set(err, "replace %s: %s", path, strerror(errno));
    return kind != FILE_DURABLE || sync_directory(directory, err);
}

bool file_replace_json(const char *path, const json_t *value,
                       enum file_kind kind, struct err *err)
{
    g_autofree char *text = json_dumps(value, JSON_COMPACT);

    if (!text)
        return err_set(err, "write %s: out of memory", path);
    return file_replace(path, text, kind, err);
}

json_t *file_load_json(const char *path)
{
    json_error_t error = {.text = "not an object"};
    json_t *value = json_load_file(path, 0, &error);

    if (json_is_object(value))
        return value;
    if (file_exists("%s", path))
        g_warning("%s is ignored: %s", path, error.text);
    json_decref(value);
    return json_object();
}
