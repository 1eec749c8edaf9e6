#include "tracer/format/names.h"

#include "tracer/format/directory.h"
#include "tracer/format/format.h"
#include "tracer/format/hash.h"
#include "tracer/format/liveness.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#define HEX_DIGITS "0123456789abcdef"

void name_tag(const char *run_id, char tag[TAG_BYTES]) {
    snprintf(tag, TAG_BYTES, "%08x", (uint32_t)hash_string(1, run_id));
}

void name_read_tag(const char *directory, char tag[TAG_BYTES]) {
    char path[PATH_MAX];
    char text[RUN_FILE_BYTES];
    snprintf(path, sizeof path, "%s/" RUN_FILE, directory);
    read_small_file(path, text, sizeof text);
    const char *line = strstr(text, TAG_LINE);
    line = line ? line + strlen(TAG_LINE) : "";
    snprintf(tag, TAG_BYTES, "%.*s", (int)strspn(line, HEX_DIGITS), line);
}

size_t name_of_process(char name[STEM_BYTES], pid_t pid, const char *tag) {
    struct utsname system;
    uname(&system);
    for (char *at = system.nodename; (at = strpbrk(at, "/" PART_MARK));)
        *at = '_';
    return (size_t)snprintf(name, STEM_BYTES, "%s-%d-%.8s", system.nodename, pid, tag);
}

// The stem is HOST-PID-N, where N begins with the tag.
bool name_is_ours(const char *name, const char *tag, const char *suffix) {
    size_t length = strlen(name);
    if (length <= strlen(suffix) || strcmp(name + length - strlen(suffix), suffix) != 0)
        return false;
    const char *end = name + length - strlen(suffix);
    const char *mark = memchr(name, *PART_MARK, (size_t)(end - name));
    end = mark ? mark : end;
    const char *last = memrchr(name, '-', (size_t)(end - name));
    // Traces from before there were tags may have a HOST-PID.launch.
    if (!*tag && strcmp(suffix, LAUNCHER_SUFFIX) == 0)
        return last && last + 1 + strspn(last + 1, HEX_DIGITS) == end;
    const char *middle = last ? memrchr(name, '-', (size_t)(last - name)) : NULL;
    return middle && middle + 1 + strspn(middle + 1, "0123456789") == last &&
           last + 1 + strspn(last + 1, HEX_DIGITS) == end &&
           strncmp(last + 1, tag, strlen(tag)) == 0;
}
