#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "process.h"

#include <stdio.h>
#include <string.h>

enum { PATH_BYTES = 4096 };

/* How many of two leading numbers the file has. */
static int read_numbers(const char *folder, const char *name, long long *first, long long *second) {
    char path[2 * PATH_BYTES + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    const int found = fscanf(file, "%lld %lld", first, second);
    fclose(file);
    return found;
}

static long long quota_in(const char *folder) {
    long long quota, period, unused;
    const bool found = read_numbers(folder, "cpu.max", &quota, &period) == 2 ||
                       (read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused) == 1 &&
                        read_numbers(folder, "cpu.cfs_period_us", &period, &unused) == 1);
    return found && quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT32_MAX;
}

int32_t fn_cgroup_quota(const char *membership, const char *root) {
    long long least = INT32_MAX;
    FILE *file = fopen(membership, "re");
    char line[PATH_BYTES], folder[2 * PATH_BYTES];
    /* Lines read "number:controllers:/group". Version 2 names no controllers. */
    while (file && fgets(line, sizeof line, file)) {
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        if (*controllers && !strstr(controllers, "cpu")) continue;
        /* An ancestor's quota binds too, and a container may see only the topmost folder. */
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group);
            const long long quota = quota_in(folder);
            if (quota < least) least = quota;
        }
    }
    if (file) fclose(file);
    return (int32_t)least;
}

#ifdef __linux__
#include <link.h>

static bool holds(const struct dl_phdr_info *library, uintptr_t symbol) {
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        const uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && symbol - start < segment->p_memsz) return true;
    }
    return false;
}

enum { KEEP_LOOKING, OURS_FIRST, THEIRS_FIRST };

static int compare_order(struct dl_phdr_info *library, size_t size, void *symbol) {
    (void)size;
    if (holds(library, (uintptr_t)holds)) return OURS_FIRST;
    return holds(library, *(uintptr_t *)symbol) ? THEIRS_FIRST : KEEP_LOOKING;
}

bool fn_forked_with_library(uintptr_t symbol) {
    enum { FORKED_WITHOUT_EXEC = 0x40 }; /* PF_FORKNOEXEC, among the flags in field 9 */
    if (dl_iterate_phdr(compare_order, &symbol) != THEIRS_FIRST) return false;
    char line[512];
    unsigned flags = 0;
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file) return false;
    const char *after_name = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (after_name) sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags);
    fclose(file);
    return flags & FORKED_WITHOUT_EXEC;
}
#else
bool fn_forked_with_library(uintptr_t symbol) { return (void)symbol, false; }
#endif
