/* The steps of a path, and how they read. */
#include "inspector/ownership/identity.h"
#include "inspector/ownership/path_tree.h"
#include "tests/unit/unit.h"

static uint32_t add_block(struct path_tree *tree, uint32_t parent, uint64_t size, bool is_weak)
{
    uint32_t step = path_tree_find(tree, &(struct step_key){parent, TYPE_NONE, size, 8, is_weak});
    tally_add(&tree->list.items[step].own, &(struct tally){.blocks = 1, .bytes = size});
    return step;
}

TEST(a_path_crosses_between_managed_and_native_memory)
{
    struct snapshot *snapshot = snapshot_create();
    struct types *types = types_create(snapshot);
    AUTO_FREE struct path_tree *tree = xmalloc(sizeof *tree);
    path_tree_init(tree, 1);
    uint32_t step = add_block(tree, path_tree_root_of(0), 72, false);
    step = path_tree_add_managed(tree, step, names_intern(&types->names, "Cache.peer"), TYPE_NONE);
    /* These do not fold into the block of the same size above the managed step. */
    for (int i = 0; i < 3; i++)
        step = add_block(tree, step, 72, false);
    step = path_tree_add_managed(tree, step, names_intern(&types->names, "Tile.data"), TYPE_NONE);
    add_block(tree, step, MIB, true);
    path_tree_finish(tree);

    CLEANUP(string_list_deinit) string_list path = {0};
    step = path_tree_follow_heaviest(tree, path_tree_root_of(0), false, MIB);
    for (; tree->list.items[step].depth; step = tree->list.items[step].key.parent)
        VECTOR_PUSH(&path, path_tree_label(tree, &tree->list.items[step], types));
    assert_made(
        string_list_join(&path, " < "),
        "1.0 MiB block (by an inner pointer) < Tile.data < 3 linked blocks (72 bytes each) < "
        "Cache.peer < 72-byte block");
    assert_int_equal(tree->list.items[path_tree_root_of(0)].total.bytes, MIB + UINT64_C(4) * 72);
    path_tree_deinit(tree);
    types_destroy(types);
    snapshot_destroy(snapshot);
}

TEST(a_path_begins_with_the_real_name_of_a_thread)
{
    const struct identity stacks = {IDENTITY_STACKS, .name = "php*.*"};
    struct thread_group threads = {0};
    thread_group_add(&threads, "php8.2");
    assert_made(identity_name(&stacks), "stack of php*.*");
    assert_made(identity_label(&stacks, &threads), "stack of php8.2");
    thread_group_add(&threads, "php8.3");
    assert_made(identity_label(&stacks, &threads), "stacks of 2 threads named like php8.2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_crosses_between_managed_and_native_memory),
        cmocka_unit_test(a_path_begins_with_the_real_name_of_a_thread)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
