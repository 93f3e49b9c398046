/* Cgroups from files in the kernel's formats, since a machine has memory in only one version. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "inspector/cli/commands/describe/cgroup.h"

#define FOLDER_TEMPLATE "/tmp/whymem-test-XXXXXX"

static void put_file(const char *folder, const char *name, const char *text)
{
    AUTO_FREE char *command = format_text("install -D /dev/stdin %s/%s", folder, name);
    FILE *pipe = popen(command, "w");
    fputs(text, pipe);
    assert_int_equal(pclose(pipe), 0);
}

static void remove_folder(const char *folder)
{
    AUTO_FREE char *command = concat("rm -r ", folder, NULL);
    assert_int_equal(system(command), 0);
}

/* The JSON of process 7, which has 100 MiB of its own, in the /proc at FOLDER. */
static void check_description(const char *folder, const char *expected)
{
    struct snapshot *snapshot = snapshot_create();
    cgroup_read_binding(folder, 7, &snapshot->cgroup);
    json_t *description = describe_cgroup(&snapshot->cgroup, 100 * MIB, &snapshot->outside);
    assert_true(get_number(description, "unreclaimable_bytes") ==
                get_number(description, "bytes") - get_number(description, "page_cache_bytes"));
    /* Real cgroups test the rest of these, in test_outside.py. */
    static const char *const others[] = {
        "advice", "unreclaimable_bytes", "headroom_bytes", "swapped_bytes",
        "kernel", "page_cache",          "open_files"};
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        json_object_del(description, others[i]);
    assert_made(json_dumps(description, JSON_ENCODE_ANY), expected);
    json_decref(description);
    snapshot_destroy(snapshot);
}

static void put_version_2(const char *folder, const char *cgroup, const char *limit)
{
    const char *const files[][2] = {
        {"memory.max", limit},
        {"memory.high", "max\n"},
        {"memory.current", "400000000\n"},
        {"memory.peak", "450000000\n"},
        {"memory.events", "low 0\nhigh 0\nmax 31\noom 3\noom_kill 2\noom_group_kill 0\n"},
        {"memory.stat",
         "anon 124857600\nfile 270000000\nkernel 5000000\nkernel_stack 65536\nsock 0\n"
         "shmem 70000000\nfile_mapped 4096\nanon_thp 0\ninactive_anon 1\n"
         "active_anon 2\ninactive_file 150000000\nactive_file 50000000\n"}};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_FREE char *name = format_text("%s/%s", cgroup, files[i][0]);
        put_file(folder, name, files[i][1]);
    }
}

#define VERSION_2(path, limit)                                                               \
    "{\"version\": 2, \"path\": \"" path "\", \"limit_bytes\": " limit ", "                  \
    "\"throttle_bytes\": null, \"peak_bytes\": 450000000, \"oom_kills\": 2, \"bytes\": "     \
    "400000000, \"working_set_bytes\": 250000000, \"process_bytes\": 104857600, "            \
    "\"other_processes_bytes\": 20000000, \"tmpfs_bytes\": 70000000, \"page_cache_bytes\": " \
    "200000000, \"kernel_bytes\": 5142400}"

TEST(version_2_from_the_host)
{
    char folder[] = FOLDER_TEMPLATE;
    assert_non_null(mkdtemp(folder));
    AUTO_FREE char *mounts = format_text("30 20 0:26 / %s/fs rw - cgroup2 cgroup2 rw\n", folder);
    put_file(folder, "self/mountinfo", mounts);
    put_file(folder, "7/cgroup", "0::/\n");
    check_description(folder, "null");

    put_file(folder, "7/cgroup", "0::/pod/app\n");
    put_version_2(folder, "fs/pod", "max\n");
    put_version_2(folder, "fs/pod/app", "max\n");
    check_description(folder, VERSION_2("/pod/app", "null"));
    put_version_2(folder, "fs/pod", "536870912\n");
    check_description(folder, VERSION_2("/pod", "536870912"));
    put_version_2(folder, "fs/pod/app", "536870912\n");
    check_description(folder, VERSION_2("/pod/app", "536870912"));
    remove_folder(folder);
}

TEST(version_2_from_a_debug_container)
{
    char folder[] = FOLDER_TEMPLATE;
    assert_non_null(mkdtemp(folder));
    AUTO_FREE char *mounts = format_text("30 20 0:26 / %s/fs ro - cgroup2 cgroup rw\n", folder);
    put_file(folder, "self/mountinfo", mounts);
    put_version_2(folder, "fs", "4096\n");
    put_file(folder, "7/cgroup", "0::/../app\\x2d1\n");
    check_description(folder, "null");

    put_file(folder, "7/mountinfo", "9 8 0:26 /../app\\134x2d1 /cgroup ro - cgroup2 cgroup rw\n");
    put_version_2(folder, "7/root/cgroup", "536870912\n");
    check_description(folder, VERSION_2("/../app\\\\x2d1", "536870912"));
    remove_folder(folder);
}

/* As Linux 3.10 writes it: with no count of tmpfs or of kills. The limit is above the mount. */
TEST(an_old_version_1_in_a_container)
{
    char folder[] = FOLDER_TEMPLATE;
    assert_non_null(mkdtemp(folder));
    AUTO_FREE char *mounts =
        format_text("31 20 0:27 /pod/app %s/fs rw - cgroup cgroup rw,memory\n", folder);
    put_file(folder, "self/mountinfo", mounts);
    put_file(folder, "7/cgroup", "5:cpu:/\n4:memory:/pod/app\n");
    put_file(folder, "fs/memory.limit_in_bytes", "9223372036854771712\n");
    put_file(folder, "fs/memory.usage_in_bytes", "8000\n");
    put_file(folder, "fs/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\n");
    put_file(folder, "fs/memory.stat",
             "cache 1\nrss 1\nhierarchical_memory_limit 9000\ntotal_cache 5000\ntotal_rss 2000\n"
             "total_inactive_file 1000\ntotal_active_file 500\n");
    check_description(
        folder,
        "{\"version\": 1, \"path\": \"/pod/app\", \"limit_bytes\": 9000, \"throttle_bytes\": "
        "null, \"peak_bytes\": null, \"oom_kills\": null, \"bytes\": 8000, "
        "\"working_set_bytes\": 7000, \"process_bytes\": 2000, \"other_processes_bytes\": 0, "
        "\"tmpfs_bytes\": 3500, \"page_cache_bytes\": 1500, \"kernel_bytes\": 1000}");
    put_file(folder, "7/cgroup", "4:memory:/pod/application\n");
    check_description(folder, "null");
    remove_folder(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(version_2_from_the_host),
                                       cmocka_unit_test(version_2_from_a_debug_container),
                                       cmocka_unit_test(an_old_version_1_in_a_container)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
