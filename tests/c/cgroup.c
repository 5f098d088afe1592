/* Quotas of cgroup versions 1 and 2, in mock folders under the working directory. */
#include <string.h>
#include <sys/stat.h>

#include "../../fastnorm/csrc/runtime/process.h"
#include "support/check.h"

static void write_file(const char *root, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && !fclose(file), "%s", path);
}

static const struct {
    const char *name;
    int32_t quota;
    const char *membership, *files[2][2];
} CASES[] = {
    {"v2", 2, "0::/a/b\n", {{"a/b/cpu.max", "200000 100000\n"}}},
    {"v2_rounds_up", 3, "0::/a\n", {{"a/cpu.max", "200001 100000\n"}}},
    {"v2_fraction", 1, "0::/\n", {{"cpu.max", "1000 100000\n"}}},
    {"v2_unlimited", INT32_MAX, "0::/a\n", {{"a/cpu.max", "max 100000\n"}}},
    {"v2_ancestor", 2, "0::/a/b\n", {{"a/b/cpu.max", "8 1\n"}, {"a/cpu.max", "2 1\n"}}},
    {"v2_sibling", INT32_MAX, "0::/a\n", {{"b/cpu.max", "2 1\n"}}},
    {"v2_container", 4, "0::/not/mounted\n", {{"cpu.max", "4 1\n"}}},
    {"v2_huge", INT32_MAX, "0::/\n", {{"cpu.max", "9223372036854775807 1\n"}}},
    {"v2_no_period", INT32_MAX, "0::/\n", {{"cpu.max", "4 0\n"}}},
    {"v1",
     3,
     "5:memory:/m\n4:cpu,cpuacct:/a\n",
     {{"cpu,cpuacct/a/cpu.cfs_quota_us", "250000\n"},
      {"cpu,cpuacct/a/cpu.cfs_period_us", "100000\n"}}},
    {"v1_unlimited",
     INT32_MAX,
     "4:cpu:/\n",
     {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}},
    {"malformed", INT32_MAX, "\nnonsense\n0:\n", {{"cpu.max", "4 1\n"}}},
};

int main(void) {
    for (int i = 0; i < COUNT(CASES); i++) {
        char root[64], membership[128];
        snprintf(root, sizeof root, "cgroups/%s", CASES[i].name);
        snprintf(membership, sizeof membership, "%s/membership", root);
        write_file(root, "membership", CASES[i].membership);
        for (int k = 0; k < 2 && CASES[i].files[k][0]; k++)
            write_file(root, CASES[i].files[k][0], CASES[i].files[k][1]);
        const int32_t quota = fn_cgroup_quota(membership, root);
        CHECK(quota == CASES[i].quota, "%s gave %d", CASES[i].name, quota);
    }
    CHECK(fn_cgroup_quota("cgroups/absent", "cgroups") == INT32_MAX, "no cgroups");
    return 0;
}
