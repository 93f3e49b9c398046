#include "inspector/findings/family/sum_leaks.h"

/* Two runs of a program load its modules at different addresses. */
static char *identify_stack(const struct recorded_stack *stack)
{
    CLEANUP(string_list_deinit) string_list frames = {0};
    VECTOR_EACH (frame, &stack->frames) {
        const char *module = frame->module ? frame->module->name : frame->gone_module;
        string_list_add(&frames, "%s %" PRIx64 " %s %d", module ? module : "",
                        frame->module ? frame->return_address - frame->module->bias : frame->offset,
                        frame->function ? frame->function : "", frame->line);
    }
    return string_list_join(&frames, "\n");
}

const struct summed_leak *summed_leaks_add(struct summed_leaks *sums, uint32_t member,
                                           const struct model *model,
                                           const struct block_group *group)
{
    bool is_proven = ownership_proves_loss(model->ownership);
    const char *type = names_keep(&sums->types, types_name(model->types, group->type));
    AUTO_FREE char *origin = group->stack == NO_STACK
                                 ? format_text("%" PRIu64 " %s", group->size, type ? type : "")
                                 : identify_stack(&model->recording->stacks.items[group->stack]);
    AUTO_FREE char *key = format_text("%d %d %s", is_proven, group->stack == NO_STACK, origin);
    uint32_t number = names_intern(&sums->keys, key);
    if (number == sums->list.count)
        VECTOR_PUSH(&sums->list,
                    (struct summed_leak){is_proven, {.size = group->size}, .type = type});
    struct summed_leak *sum = &sums->list.items[number];
    if (!sum->portions.count || group->bytes > sum->example_bytes) {
        sum->example = member;
        sum->example_bytes = group->bytes;
        sum->counts.example = group->example;
    }
    sum->counts.size = sum->counts.size == group->size ? group->size : 0;
    sum->type = sum->type == type ? type : NULL;
    block_group_add(&sum->counts, group);
    portions_add(&sum->portions, member, group->bytes);
    return sum;
}

void summed_leaks_add_total(struct summed_leaks *sums, const struct model *model,
                            const struct block_group *total)
{
    const struct ownership *ownership = model->ownership;
    const struct tally *unsure = ownership_total(ownership, ownership->unread_owner);
    bool is_proven = ownership_proves_loss(ownership);
    if (is_proven)
        block_group_add(&sums->lost, total);
    sums->is_counted |= is_proven;
    sums->is_unproven |= !is_proven;
    sums->unexplained_blocks += is_proven ? unsure->blocks : total->blocks;
    sums->unexplained_bytes += is_proven ? unsure->bytes : total->bytes;
    sums->unwalked_bytes += doubts_bytes(&model->doubts, DOUBT_UNWALKED_MEMORY);
}

void summed_leaks_deinit(struct summed_leaks *sums)
{
    VECTOR_EACH (sum, &sums->list)
        VECTOR_DEINIT(&sum->portions);
    VECTOR_DEINIT(&sums->list);
    names_deinit(&sums->keys);
    names_deinit(&sums->types);
}
