#include "comm/tuning_file.h"

#include "base/error.h"
#include "comm/agree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_LIMIT (256 * KIB)

struct file {
    size_t bytes;
    char text[FILE_LIMIT / 2 * 3]; /* two bytes of UTF-16 make at most three of UTF-8 */
};

static tutti_status fail_to_read(const char *path, const char *reason)
{
    return fail(TUTTI_ERR_INVALID, "cannot read %s (TUTTI_TUNING): %s", path, reason);
}

/* These are the C library's functions, declared here on purpose. The <iconv.h> in a conda or Spack
 * prefix renames them to those of GNU libiconv, which is not linked. */
void *iconv_open(const char *to, const char *from);
size_t iconv(void *converter, char **in, size_t *in_left, char **out, size_t *out_left);
int iconv_close(void *converter);

/* UTF-16 is known by its byte-order mark. Any other file goes to the parser as it is, since a
 * comment may hold any bytes. */
static tutti_status decode(const char *path, char *raw, size_t bytes, struct file *file)
{
    if (bytes < 2 || (memcmp(raw, "\xFF\xFE", 2) != 0 && memcmp(raw, "\xFE\xFF", 2) != 0)) {
        memcpy(file->text, raw, file->bytes = bytes);
        return TUTTI_OK;
    }
    void *converter = iconv_open("UTF-8", "UTF-16");
    char *end = file->text;
    size_t room = sizeof file->text;

    if ((intptr_t)converter == -1)
        return fail_to_read(path, "this system cannot decode UTF-16; save it as UTF-8");
    /* A comment may also hold half of a surrogate pair. It is replaced by U+3F3F, which is a valid
     * character in both byte orders. */
    while (iconv(converter, &raw, &bytes, &end, &room) == (size_t)-1 && errno != E2BIG &&
           bytes >= 2)
        raw[0] = raw[1] = 0x3F;
    iconv_close(converter);
    file->bytes = (size_t)(end - file->text);
    return bytes ? fail_to_read(path, "its UTF-16 does not decode; save it as UTF-8") : TUTTI_OK;
}

static tutti_status read_open_file(const char *path, int descriptor, struct file *file)
{
    struct stat info;

    if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode))
        return fail_to_read(path, "it is not a plain file");
    char *raw = malloc(FILE_LIMIT + 1);
    size_t bytes = 0;
    ssize_t got = 1;

    if (!raw)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory to read %s", path);
    while (bytes <= FILE_LIMIT && (got = read(descriptor, raw + bytes, FILE_LIMIT + 1 - bytes)) > 0)
        bytes += (size_t)got;
    tutti_status status = got < 0              ? fail_to_read(path, strerror(errno))
                          : bytes > FILE_LIMIT ? fail_to_read(path, "it is larger than 256 KiB")
                                               : decode(path, raw, bytes, file);
    free(raw);
    return status;
}

static tutti_status read_file(const char *path, struct file *file)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* it may be a pipe */

    if (descriptor < 0)
        return fail_to_read(path, strerror(errno));
    tutti_status status = read_open_file(path, descriptor, file);
    close(descriptor);
    return status;
}

tutti_status tuning_load(const char *path, const struct bootstrap *bootstrap,
                         struct tuning **tuning)
{
    struct file *file = malloc(sizeof *file);
    tutti_status status = file ? TUTTI_OK : fail(TUTTI_ERR_NO_MEMORY, "no memory to read %s", path);

    if (file && (!bootstrap || bootstrap->rank == 0))
        status = read_file(path, file);
    if (bootstrap)
        status = agree(bootstrap, status);
    if (!file)
        return status;
    if (bootstrap && status == TUTTI_OK)
        status = bootstrap->broadcast(bootstrap->context, &file->bytes, sizeof file->bytes);
    if (bootstrap && status == TUTTI_OK)
        status = bootstrap->broadcast(bootstrap->context, file->text, file->bytes);
    if (status == TUTTI_OK) {
        status = tuning_parse(file->text, file->bytes, path, tuning);
        if (bootstrap)
            status = agree(bootstrap, status);
    }
    free(file);
    return status;
}
