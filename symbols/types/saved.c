/* The types and the answers as a part of a saved snapshot. docs/snapshots.md has the format. */
#include "symbols/types/tables.h"

static void code_name(struct codec *codec, struct debug_info *info, const char **name,
                      bool optional)
{
    char *text = codec->out ? (char *)*name : NULL;
    codec_text(codec, &text, optional);
    if (!codec->out) {
        *name = names_keep(&info->names, text);
        free(text);
    }
}

static void code_type(struct codec *codec, struct debug_info *info, struct debug_type *type)
{
    CODEC_FIELD(codec, type->kind);
    CODEC_FIELD(codec, type->language);
    code_name(codec, info, &type->scope, false);
    code_name(codec, info, &type->name, false);
    CODEC_FIELD(codec, type->size);
    CODEC_FIELD(codec, type->target);
    CODEC_FIELD(codec, type->count);
    CODEC_FIELD(codec, type->is_reference);
    CODEC_FIELD(codec, type->tag_offset);
    CODEC_FIELD(codec, type->tag_size);
    CODEC_FIELD(codec, type->descriptor);
    CODEC_LENGTH(codec, &type->members);
    VECTOR_EACH (member, &type->members) {
        code_name(codec, info, &member->name, false);
        CODEC_FIELD(codec, member->offset);
        CODEC_FIELD(codec, member->type);
        CODEC_FIELD(codec, member->is_base);
        CODEC_FIELD(codec, member->has_tag);
        CODEC_FIELD(codec, member->tag);
    }
    CODEC_LENGTH(codec, &type->parameters);
    VECTOR_EACH (parameter, &type->parameters)
        CODEC_FIELD(codec, *parameter);
    codec->failed |= type->kind >= DEBUG_KIND_COUNT;
}

static void code_types(struct codec *codec, struct debug_info *info)
{
    size_t count = codec_count(codec, info->slots.count - 1);
    AUTO_FREE uint64_t *numbers = xcalloc(count + 1, sizeof *numbers);
    for (uint32_t i = 1; i <= count; i++) {
        if (!codec->out)
            VECTOR_PUSH(&info->slots, (struct type_slot){0});
        struct type_slot *slot = &info->slots.items[i];
        numbers[i] = codec_number(codec, slot->type ? slot->type->number : 0);
        if (numbers[i] != i)
            continue;
        if (!slot->type)
            slot->type = xcalloc(1, sizeof *slot->type);
        slot->type->number = i;
        code_type(codec, info, slot->type);
    }
    for (size_t i = 1; !codec->out && i <= count; i++)
        if (numbers[i] && numbers[i] <= count && numbers[numbers[i]] == numbers[i])
            info->slots.items[i].type = info->slots.items[numbers[i]].type;
}

static void code_variable(struct codec *codec, struct debug_info *info,
                          struct debug_variable *variable)
{
    code_name(codec, info, &variable->name, false);
    CODEC_FIELD(codec, variable->type);
}

static void code_local(struct codec *codec, struct debug_info *info, struct debug_local *local)
{
    code_variable(codec, info, &local->variable);
    code_name(codec, info, &local->function, false);
    code_name(codec, info, &local->file, true);
    CODEC_FIELD(codec, local->line);
    CODEC_LENGTH(codec, &local->pieces);
    VECTOR_EACH (piece, &local->pieces) {
        CODEC_FIELD(codec, piece->start);
        CODEC_FIELD(codec, piece->size);
        CODEC_FIELD(codec, piece->base);
        CODEC_FIELD(codec, piece->offset);
        CODEC_FIELD(codec, piece->is_indirect);
        CODEC_FIELD(codec, piece->is_value);
    }
}

/* An answer of nothing is left out, so that debug files which are given later can improve it. */
static bool is_worth_saving(const struct debug_info *info, enum question question,
                            const struct map_slot *slot)
{
    return slot->used && (question == ASK_LOCALS ? info->locals.items[slot->value].count
                                                 : question == ASK_VARIABLE || slot->value);
}

static void code_answers(struct codec *codec, struct debug_info *info, enum question question,
                         size_t limit)
{
    struct map *answers = &info->answers[question];
    size_t count = 0;
    for (size_t i = 0; i < answers->capacity; i++)
        count += is_worth_saving(info, question, &answers->slots[i]);
    count = codec_count(codec, count);
    for (size_t i = 0; codec->out && i < answers->capacity; i++) {
        if (!is_worth_saving(info, question, &answers->slots[i]))
            continue;
        codec_number(codec, answers->slots[i].key);
        codec_number(codec, answers->slots[i].value);
    }
    for (size_t i = 0; !codec->out && i < count && !codec->failed; i++) {
        uint64_t key = codec_number(codec, 0), value = codec_number(codec, 0);
        codec->failed |= value >= limit;
        map_put(answers, key, (uint32_t)value);
    }
}

void debug_info_code(struct codec *codec, struct debug_info *info)
{
    code_types(codec, info);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a list of pointers
    CODEC_LENGTH(codec, &info->variables);
    VECTOR_EACH (variable, &info->variables) {
        *variable = *variable ? *variable : xcalloc(1, sizeof **variable);
        code_variable(codec, info, *variable);
    }
    CODEC_LENGTH(codec, &info->locals);
    VECTOR_EACH (list, &info->locals) {
        CODEC_LENGTH(codec, list);
        VECTOR_EACH (local, list)
            code_local(codec, info, local);
    }
    for (enum question question = 0; question < ASK_COUNT; question++)
        code_answers(codec, info, question,
                     question == ASK_VARIABLE ? info->variables.count
                     : question == ASK_LOCALS ? info->locals.count
                                              : info->slots.count);
}
