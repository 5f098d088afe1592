/* Asks Linux about this process: its cgroup CPU quota, whether it is a fork, and how many more
 * threads it can start. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "process.h"

#ifdef __linux__
#include <ctype.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "threads.h"

enum { PATH_BYTES = 4096 };

static long long lesser(long long a, long long b) { return a < b ? a : b; }

/* Reads up to two numbers from the start of a file, and returns how many it found. */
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

static bool lists_cpu(const char *list) {
    for (const char *at = list; (at = strstr(at, "cpu")); at++)
        if ((at == list || at[-1] == ',') && (!at[3] || at[3] == ',')) return true;
    return false;
}

/* mountinfo writes a space as \040. */
static void unescape(char *path) {
    for (char *at = path; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        *at = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

/* The smallest quota of `group` and its ancestors, all of which apply. The mount shows only the
 * groups from `root` down. */
static long long quota_under(const char *mount_point, const char *root, const char *group) {
    const size_t hidden = strcmp(root, "/") ? strlen(root) : 0;
    if (strncmp(group, root, hidden) || (group[hidden] && group[hidden] != '/')) return INT32_MAX;
    char folder[2 * PATH_BYTES];
    snprintf(folder, sizeof folder, "%s%s", mount_point, group + hidden);
    char *const below = folder + strlen(mount_point);
    long long least = INT32_MAX;
    for (char *end = strchr(below, '\0'); end; end = strrchr(below, '/')) {
        *end = '\0';
        least = lesser(least, quota_in(folder));
    }
    return least;
}

static long long quota_of_group(const char *mountinfo, bool is_version_2, const char *group) {
    long long least = INT32_MAX;
    FILE *file = fopen(mountinfo, "re");
    char line[PATH_BYTES], root[PATH_BYTES], mount_point[PATH_BYTES], type[16], options[256];
    /* Lines read "id parent device root mount_point ... - type source options". */
    while (file && fgets(line, sizeof line, file)) {
        const char *rest = strstr(line, " - ");
        if (!rest || sscanf(line, "%*s %*s %*s %s %s", root, mount_point) != 2 ||
            sscanf(rest, " - %15s %*s %255s", type, options) != 2)
            continue;
        if (is_version_2 ? strcmp(type, "cgroup2") : strcmp(type, "cgroup") || !lists_cpu(options))
            continue;
        unescape(root);
        unescape(mount_point);
        least = lesser(least, quota_under(mount_point, root, group));
    }
    if (file) fclose(file);
    return least;
}

int32_t fn_cgroup_quota(const char *membership, const char *mountinfo) {
    long long least = INT32_MAX;
    FILE *file = fopen(membership, "re");
    char line[PATH_BYTES];
    /* Lines read "number:controllers:/group". Version 2 names no controllers. */
    while (file && fgets(line, sizeof line, file)) {
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        group[strcspn(group, "\n")] = '\0';
        if (!*controllers || lists_cpu(controllers))
            least = lesser(least, quota_of_group(mountinfo, !*controllers, group));
    }
    if (file) fclose(file);
    return (int32_t)least;
}

static bool holds(const struct dl_phdr_info *library, uintptr_t symbol) {
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        const uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && symbol - start < segment->p_memsz) return true;
    }
    return false;
}

enum { KEEP_LOOKING, OURS_FIRST, THEIRS_FIRST };

/* A callback for dl_iterate_phdr, which visits libraries in the order in which they were loaded. */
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

/* OMP_STACKSIZE is a number of KiB, unless B, M or G follows it. */
static void take_openmp_stack_size(pthread_attr_t *attributes) {
    const char *setting = getenv("OMP_STACKSIZE");
    if (!setting) setting = getenv("GOMP_STACKSIZE");
    size_t size = 0;
    char unit = 'K';
    if (!setting || sscanf(setting, "%zu %c", &size, &unit) < 1) return;
    unit = (char)toupper((unsigned char)unit);
    const int shift = unit == 'G' ? 30 : unit == 'M' ? 20 : unit == 'B' ? 0 : 10;
    pthread_attr_setstacksize(attributes, size << shift);
}

/* Stays alive until all trial threads have started, and returns its kernel thread ID. */
static void *wait_for_others(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return (void *)syscall(SYS_gettid);
}

/* Joins the thread and waits until the kernel has removed it. Until then it counts against the
 * limit on tasks. */
static void join_and_outlast(pthread_t thread) {
    void *number;
    pthread_join(thread, &number);
    while (syscall(SYS_tgkill, getpid(), (pid_t)(intptr_t)number, 0) == 0) sched_yield();
}

int32_t fn_startable_threads(int32_t wanted) {
    pthread_t threads[FN_MAX_THREADS];
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    take_openmp_stack_size(&attributes);
    pthread_mutex_lock(&gate);
    int32_t started = 0;
    while (started < wanted &&
           pthread_create(&threads[started], &attributes, wait_for_others, &gate) == 0)
        started++;
    pthread_mutex_unlock(&gate);
    for (int32_t i = 0; i < started; i++) join_and_outlast(threads[i]);
    pthread_attr_destroy(&attributes);
    return started;
}
#else
int32_t fn_cgroup_quota(const char *membership, const char *mountinfo) {
    (void)membership;
    (void)mountinfo;
    return INT32_MAX;
}
bool fn_forked_with_library(uintptr_t symbol) {
    (void)symbol;
    return false;
}
int32_t fn_startable_threads(int32_t wanted) { return wanted; }
#endif
