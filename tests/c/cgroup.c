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

/* The mounts follow one of no interest. %s stands for the case's folder. */
#define V2 "30 24 0:26 / %s rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1(controllers) "31 24 0:27 / %s rw - cgroup cgroup rw," controllers "\n"

static const struct {
    const char *name;
    int32_t quota;
    const char *membership, *mounts, *files[2][2];
} CASES[] = {
    {"v2", 2, "0::/a/b\n", V2, {{"a/b/cpu.max", "200000 100000\n"}}},
    {"v2_rounds_up", 3, "0::/a\n", V2, {{"a/cpu.max", "200001 100000\n"}}},
    {"v2_fraction", 1, "0::/\n", V2, {{"cpu.max", "1000 100000\n"}}},
    {"v2_unlimited", INT32_MAX, "0::/a\n", V2, {{"a/cpu.max", "max 100000\n"}}},
    {"v2_ancestor", 2, "0::/a/b\n", V2, {{"a/b/cpu.max", "8 1\n"}, {"a/cpu.max", "2 1\n"}}},
    {"v2_sibling", INT32_MAX, "0::/a\n", V2, {{"b/cpu.max", "2 1\n"}}},
    {"v2_container", 4, "0::/not/mounted\n", V2, {{"cpu.max", "4 1\n"}}},
    {"v2_huge", INT32_MAX, "0::/\n", V2, {{"cpu.max", "9223372036854775807 1\n"}}},
    {"v2_no_period", INT32_MAX, "0::/\n", V2, {{"cpu.max", "4 0\n"}}},
    {"v2_elsewhere",
     3,
     "0::/a\n",
     "30 24 0:26 / %s/my\\040groups rw - cgroup2 none rw\n",
     {{"my groups/a/cpu.max", "3 1\n"}, {"a/cpu.max", "1 1\n"}}},
    {"v2_subtree",
     5,
     "0::/pod/a\n",
     "30 24 0:26 /pod %s rw - cgroup2 none rw\n",
     {{"a/cpu.max", "5 1\n"}, {"pod/a/cpu.max", "1 1\n"}}},
    {"v2_other_subtree",
     INT32_MAX,
     "0::/pod2\n",
     "30 24 0:26 /pod %s rw - cgroup2 none rw\n",
     {{"cpu.max", "5 1\n"}}},
    {"v1",
     3,
     "5:memory:/m\n4:cpu,cpuacct:/a\n",
     V1("cpuacct,cpu"),
     {{"a/cpu.cfs_quota_us", "250000\n"}, {"a/cpu.cfs_period_us", "100000\n"}}},
    {"v1_other_controller",
     INT32_MAX,
     "4:cpu:/\n",
     V1("cpuset"),
     {{"cpu.cfs_quota_us", "1\n"}, {"cpu.cfs_period_us", "1\n"}}},
    {"v1_unlimited",
     INT32_MAX,
     "4:cpu:/\n",
     V1("cpu"),
     {{"cpu.cfs_quota_us", "-1\n"}, {"cpu.cfs_period_us", "100000\n"}}},
    {"malformed", INT32_MAX, "\nnonsense\n0:\n", V2, {{"cpu.max", "4 1\n"}}},
};

int main(void) {
    for (int i = 0; i < COUNT(CASES); i++) {
        char root[64], membership[128], mountinfo[128];
        char mounts[512] = "22 1 8:1 / / rw - ext4 /dev/root rw\n";
        snprintf(root, sizeof root, "cgroups/%s", CASES[i].name);
        snprintf(membership, sizeof membership, "%s/membership", root);
        snprintf(mountinfo, sizeof mountinfo, "%s/mountinfo", root);
        snprintf(strchr(mounts, '\0'), 256, CASES[i].mounts, root);
        write_file(root, "membership", CASES[i].membership);
        write_file(root, "mountinfo", mounts);
        for (int k = 0; k < 2 && CASES[i].files[k][0]; k++)
            write_file(root, CASES[i].files[k][0], CASES[i].files[k][1]);
        const int32_t quota = fn_cgroup_quota(membership, mountinfo);
        CHECK(quota == CASES[i].quota, "%s gave %d", CASES[i].name, quota);
    }
    CHECK(fn_cgroup_quota("cgroups/absent", "cgroups/v2/mountinfo") == INT32_MAX, "no groups");
    CHECK(fn_cgroup_quota("cgroups/v2/membership", "cgroups/absent") == INT32_MAX, "no mounts");
    return 0;
}
