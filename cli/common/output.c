#include "cli/common/output.h"

#include "cli/common/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_a_stream(const char *path) {
    struct stat status;
    return g_str_has_prefix(path, "/dev/std") || g_str_has_prefix(path, "/dev/fd/") ||
           g_str_has_prefix(path, "/proc/") ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

struct output output_open(const char *path) {
    struct output output = {.path = path};
    int file = -1;
    if (strcmp(path, "-") == 0) {
        file = dup(STDOUT_FILENO);
    } else if (is_a_stream(path)) {
        file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    } else if (access(path, W_OK) == 0 || errno == ENOENT) {
        // A link stays one.
        char *real = realpath(path, NULL);
        output.target = g_strdup(real ? real : path);
        free(real);
        g_autofree char *directory = g_path_get_dirname(output.target);
        output.partial = g_build_filename(directory, ".cutrace-XXXXXX", NULL);
        file = g_mkstemp_full(output.partial, O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);
    }
    if (file < 0 || !(output.file = fdopen(file, "w"))) {
        complain("cannot write %s: %s", path, strerror(errno));
        exit(EXIT_USAGE);
    }
    return output;
}

bool output_close(struct output *output) {
    bool has_failed = ferror(output->file);
    bool is_written = fclose(output->file) == 0 && !has_failed &&
                      (!output->partial || rename(output->partial, output->target) == 0);
    if (!is_written)
        complain("cannot write %s: %s", output->path, strerror(errno));
    if (!is_written && output->partial)
        unlink(output->partial);
    g_free(output->target);
    g_free(output->partial);
    return is_written;
}

bool output_write(const char *path, const void *bytes, size_t size) {
    struct output output = output_open(path);
    fwrite(bytes, 1, size, output.file);
    return output_close(&output);
}
