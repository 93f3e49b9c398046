/* One line for each stack: its frames from the outermost, joined by semicolons, and its bytes. */
#include "base/progress.h"
#include "inspector/report/profile.h"
#include "inspector/report/render.h"

/* flamegraph.pl would take a number that is the last word of a stack for a second count. */
static const char *space_before_number(const char *name)
{
    const char *space = strrchr(name, ' ');
    return space && !space[1 + strspn(space + 1, "0123456789.")] ? space : NULL;
}

static char *escape_name(const char *name)
{
    const char *space = space_before_number(name);
    char *escaped = xmalloc(4 * strlen(name) + 1), *next = escaped;
    for (const char *at = name; *at; at++)
        next += sprintf(next, *at == ';' || at == space ? "\\x%02x" : "%c", *at);
    *next = '\0';
    return escaped;
}

void render_collapsed(const struct output *output, const struct result *result)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(string_list_deinit) string_list names = {0};
    profile_init(&profile, result, output->top, false);
    VECTOR_EACH (frame, &profile.frames)
        VECTOR_PUSH(&names, escape_name(profile_text(&profile, frame->name)));
    profile_stack stack = {0};
    VECTOR_EACH (sample, &profile.samples) {
        if (progress_interrupted() || ferror(output->file))
            break;
        profile_stack_of(&profile, sample->node, &stack);
        for (size_t i = stack.count; i--;) {
            fputs(names.items[stack.items[i]], output->file);
            fputc(i ? ';' : ' ', output->file);
        }
        fprintf(output->file, "%" PRIu64 "\n", sample->bytes);
    }
    VECTOR_DEINIT(&stack);
}
