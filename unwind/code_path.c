#include "unwind/code_path.h"

#include "base/map.h"
#include "base/vector.h"

enum { MAX_INSTRUCTIONS = 4096 };

bool code_path_explore(struct code_path *path, unsigned program_counter, code_follower *follow,
                       void *context)
{
    CLEANUP(map_deinit) struct map seen = {0};
    VECTOR(struct code_path) untried = {0};
    VECTOR_PUSH(&untried, *path);
    enum flow flow = FLOW_DEAD_END;
    while (untried.count && flow != FLOW_FOUND) {
        *path = untried.items[--untried.count];
        uint64_t *pc = &path->registers.values[program_counter], target = 0;
        while (seen.count < MAX_INSTRUCTIONS && map_get(&seen, *pc) == MAP_ABSENT) {
            map_put(&seen, *pc, 0);
            flow = follow(path, &target, context);
            if (flow == FLOW_BRANCH) {
                VECTOR_PUSH(&untried, *path);
                untried.items[untried.count - 1].registers.values[program_counter] = target;
            } else if (flow == FLOW_JUMP) {
                *pc = target;
            } else if (flow != FLOW_NEXT) {
                break;
            }
        }
    }
    VECTOR_DEINIT(&untried);
    return flow == FLOW_FOUND;
}

void code_path_store(struct code_path *path, unsigned number, uint64_t address)
{
    if (path->store_count == CODE_PATH_MAX_STORES)
        return;
    path->stores[path->store_count].address = address;
    path->stores[path->store_count].value = path->registers.values[number];
    path->stores[path->store_count++].known = registers_known(&path->registers, number);
}

void code_path_load(struct code_path *path, const struct memory *memory, unsigned number,
                    uint64_t address)
{
    uint64_t value = 0;
    bool known = memory_read_word(memory, address, &value);
    for (size_t i = 0; i < path->store_count; i++) {
        if (path->stores[i].address == address) {
            value = path->stores[i].value;
            known = path->stores[i].known;
        }
    }
    if (known)
        registers_set(&path->registers, number, value);
    else
        registers_forget(&path->registers, number);
}
