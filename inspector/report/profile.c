#include "inspector/report/profile.h"

#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "inspector/report/view.h"

struct builder {
    struct profile *profile;
    bool by_line;
    struct names frame_keys;
    struct map children;
    /* Frame numbers by the address of their JSON object. Used only if all rows stay in memory. */
    struct map known_frames;
    bool rows_stay;
    VECTOR(uint32_t) holders; /* the nodes from an owner down to the last row's step */
    uint32_t node;            /* the last node of the stack being added */
};

static uint32_t intern_text(struct profile *profile, const char *text)
{
    AUTO_FREE char *printable = text_printable(text ? text : "");
    return names_intern(&profile->texts, printable);
}

/* SOURCE is the JSON frame, if there is one. */
static uint32_t intern_frame(struct builder *builder, const char *name, const char *kind,
                             const json_t *source)
{
    struct profile *profile = builder->profile;
    struct profile_frame frame = {intern_text(profile, name && *name ? name : "(no name)"),
                                  intern_text(profile, get_text(source, "file")),
                                  intern_text(profile, get_text(source, "module")),
                                  intern_text(profile, kind)};
    AUTO_FREE char *key =
        format_text("%u %u %u %u %" PRIu64, frame.name, frame.file, frame.module, frame.kind,
                    builder->by_line ? get_number(source, "line") : 0);
    uint32_t number = names_intern(&builder->frame_keys, key);
    if (number == profile->frames.count)
        VECTOR_PUSH(&profile->frames, frame);
    return number;
}

static void descend(struct builder *builder, uint32_t frame, uint32_t line)
{
    struct profile *profile = builder->profile;
    uint64_t key = (uint64_t)builder->node << 32 | frame;
    uint32_t child = map_get(&builder->children, key);
    if (child == MAP_ABSENT) {
        map_put(&builder->children, key, child = (uint32_t)profile->nodes.count);
        VECTOR_PUSH(&profile->nodes, (struct profile_node){builder->node, frame, line, MAP_ABSENT});
    }
    if (profile->nodes.items[child].line != line)
        profile->nodes.items[child].line = 0;
    builder->node = child;
}

static void descend_named(struct builder *builder, const char *name, const char *kind)
{
    descend(builder, intern_frame(builder, name, kind, NULL), 0);
}

static void descend_frames(struct builder *builder, const json_t *row)
{
    const json_t *frames = json_object_get(row, "frames");
    if (!get_flag(row, "complete") || !json_array_size(frames))
        descend_named(builder, "(cut)", "label");
    for (size_t i = json_array_size(frames); i--;) {
        const json_t *frame = json_array_get(frames, i);
        if (get_flag(frame, "hidden"))
            continue;
        uint32_t number = map_get(&builder->known_frames, (uintptr_t)frame);
        if (number == MAP_ABSENT) {
            AUTO_FREE char *name = view_frame_name(frame, false);
            number = intern_frame(builder, name, get_text(frame, "kind"), frame);
            if (builder->rows_stay)
                map_put(&builder->known_frames, (uintptr_t)frame, number);
        }
        descend(builder, number, (uint32_t)get_number(frame, "line"));
    }
}

/* Rows come in tree order, so a step's ancestors are a prefix of the previous row's path. */
static void descend_step(struct builder *builder, const json_t *row)
{
    const json_t *path = json_object_get(row, "path");
    size_t depth = json_array_size(path) - 1;
    const char *kind = get_text(row, "kind");
    builder->holders.count = MIN(builder->holders.count, depth);
    builder->node = builder->holders.count ? *VECTOR_LAST(&builder->holders) : 0;
    descend_named(builder, json_string_value(json_array_get(path, depth)),
                  !depth ? "owner"
                  : kind ? kind
                         : "native");
    VECTOR_PUSH(&builder->holders, builder->node);
}

static void descend_objects(struct builder *builder, const json_t *row)
{
    size_t index;
    const json_t *step;
    json_array_foreach (json_object_get(row, "path"), index, step)
        descend_named(builder, json_string_value(step), index ? "label" : "owner");
    descend_named(builder, get_text(row, "type"), "label");
}

static void descend_blocks(struct builder *builder, const json_t *row)
{
    AUTO_FREE char *sized = format_text("%s-byte block", units_count(get_number(row, "size")).text);
    descend_named(builder,
                  is_known(row, "type")   ? get_text(row, "type")
                  : is_known(row, "size") ? sized
                                          : "blocks of many sizes",
                  "label");
}

static void add_weight(struct builder *builder, struct profile_sample weight)
{
    struct profile *profile = builder->profile;
    struct profile_node *node = &profile->nodes.items[builder->node];
    if (!weight.bytes && !weight.blocks)
        return;
    if (node->sample == MAP_ABSENT) {
        node->sample = (uint32_t)profile->samples.count;
        VECTOR_PUSH(&profile->samples, (struct profile_sample){.node = builder->node});
    }
    struct profile_sample *sample = &profile->samples.items[node->sample];
    sample->blocks += weight.blocks;
    sample->bytes += weight.bytes;
    sample->resident_bytes += weight.resident_bytes;
}

static struct profile_sample weight_of(const json_t *object)
{
    if (is_known(object, "own_bytes"))
        return (struct profile_sample){
            0, get_number(object, "own_blocks") + get_number(object, "own_objects"),
            get_number(object, "own_bytes"), get_number(object, "own_resident_bytes")};
    if (!is_known(object, "bytes"))
        return (struct profile_sample){0, get_number(object, "unexplained_blocks"),
                                       get_number(object, "unexplained_bytes"), 0};
    return (struct profile_sample){0, get_number(object, "blocks") + get_number(object, "objects"),
                                   get_number(object, "bytes"),
                                   get_number(object, "resident_bytes")};
}

static void subtract(struct profile_sample *rest, const struct profile_sample *part)
{
    rest->blocks -= MIN(rest->blocks, part->blocks);
    rest->bytes -= MIN(rest->bytes, part->bytes);
    rest->resident_bytes -= MIN(rest->resident_bytes, part->resident_bytes);
}

/* The blocks that a field holds itself get a frame for each of their types. */
static void add_weights(struct builder *builder, const json_t *row)
{
    struct profile_sample rest = weight_of(row);
    uint32_t node = builder->node;
    size_t index;
    const json_t *type;
    json_array_foreach (json_object_get(row, "own_types"), index, type) {
        const struct profile_sample weight = weight_of(type);
        descend_named(builder, get_text(type, "type"), "label");
        add_weight(builder, weight);
        subtract(&rest, &weight);
        builder->node = node;
    }
    add_weight(builder, rest);
}

static void add_row(struct builder *builder, const json_t *row)
{
    const char *verdict = get_text(row, "verdict");
    builder->node = 0;
    if (verdict && strcmp(verdict, "unexplained") == 0)
        descend_named(builder, "(unexplained)", "label");
    if (is_known(row, "group"))
        descend_named(builder, get_text(row, "group"), "owner");
    if (is_known(row, "frames"))
        descend_frames(builder, row);
    else if (is_known(row, "objects") && !is_known(row, "blocks"))
        descend_objects(builder, row);
    else if (is_known(row, "path"))
        descend_step(builder, row);
    else if (is_known(row, "name"))
        descend_named(builder, get_text(row, "name"), "label");
    else
        descend_blocks(builder, row);
    add_weights(builder, row);
}

static void add_rest(struct builder *builder, const json_t *total)
{
    struct profile_sample rest = weight_of(total);
    VECTOR_EACH (sample, &builder->profile->samples)
        subtract(&rest, sample);
    builder->node = 0;
    descend_named(builder, "(left out by --top)", "label");
    add_weight(builder, rest);
}

void profile_init(struct profile *profile, const struct result *result, size_t top, bool by_line)
{
    *profile = (struct profile){0};
    names_intern(&profile->texts, "");
    VECTOR_PUSH(&profile->nodes, (struct profile_node){.sample = MAP_ABSENT});
    struct builder builder = {profile, by_line, .rows_stay = !result->source.make};
    size_t count = result_row_count(result);
    /* The command has already cut a tree to its TOP heaviest owners or steps. */
    size_t shown = result->view == &view_owner_tree ? count : MIN(count, top);
    for (size_t i = 0; i < shown && !progress_interrupted(); i++) {
        json_auto_t *row = result_row(result, i);
        add_row(&builder, row);
    }
    if (shown < count || result->omitted_rows)
        add_rest(&builder, result->total);
    names_deinit(&builder.frame_keys);
    map_deinit(&builder.children);
    map_deinit(&builder.known_frames);
    VECTOR_DEINIT(&builder.holders);
}

void profile_deinit(struct profile *profile)
{
    names_deinit(&profile->texts);
    VECTOR_DEINIT(&profile->frames);
    VECTOR_DEINIT(&profile->nodes);
    VECTOR_DEINIT(&profile->samples);
}

void profile_stack_of(const struct profile *profile, uint32_t node, profile_stack *out)
{
    for (out->count = 0; node; node = profile->nodes.items[node].parent)
        VECTOR_PUSH(out, profile->nodes.items[node].frame);
}
