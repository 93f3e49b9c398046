#include "inspector/cli/commands/family/survey.h"

#include "base/clock.h"
#include "inspector/cli/commands/describe/frames.h"
#include "inspector/cli/commands/why.h"

static void example_deinit(struct example *example)
{
    json_decref(example->row);
    wording_deinit(&example->wording);
}

static void destroy(struct survey *survey)
{
    family_deinit(&survey->family);
    VECTOR_EACH (example, &survey->findings)
        example_deinit(example);
    VECTOR_EACH (example, &survey->leaks)
        example_deinit(example);
    VECTOR_DEINIT(&survey->findings);
    VECTOR_DEINIT(&survey->leaks);
    json_decref(survey->process);
    free(survey);
}

static struct example *renew_example(example_list *examples, uint32_t number)
{
    while (examples->count <= number)
        VECTOR_PUSH(examples, (struct example){0});
    struct example *example = &examples->items[number];
    example_deinit(example);
    *example = (struct example){.row = json_object()};
    return example;
}

static void see_process(void *context, struct model *model)
{
    struct survey *survey = context;
    if (survey->process && model->snapshot->pid != survey->family.target)
        return;
    json_decref(survey->process);
    survey->process = why_describe_process(model);
}

static void see_finding(void *context, uint32_t number, struct model *model,
                        const struct findings *findings, const struct finding *finding)
{
    struct example *example = renew_example(&((struct survey *)context)->findings, number);
    CLEANUP(frame_namer_deinit) struct frame_namer namer;
    frame_namer_init(&namer, model);
    example->wording = (struct wording){model, findings, .finding = finding};
    wording_write(&example->wording);
    why_describe_finding(&namer, &example->wording, example->row);
}

static void see_leak(void *context, uint32_t number, struct model *model,
                     const struct block_group *group)
{
    if (group->stack == NO_STACK)
        return;
    CLEANUP(frame_namer_deinit) struct frame_namer namer;
    frame_namer_init(&namer, model);
    frames_describe_recorded(&namer, group->stack,
                             renew_example(&((struct survey *)context)->leaks, number)->row);
}

struct error *survey_require(const struct request *request, const struct survey **out)
{
    struct session *session = request->session;
    const struct options *options = request->options;
    bool is_filtered = options->type || options_has(options, OPTION_SIZE);
    if (!session->survey || session->survey_group != request->group ||
        session->survey->is_filtered || is_filtered) {
        session_drop_snapshot(session);
        struct survey *survey = xcalloc(1, sizeof *survey);
        survey->is_filtered = is_filtered;
        session->capture.scope = SCOPE_ALL;
        const struct family_request reading = {
            &session->process,
            request->group,
            &session->capture,
            {options->smallest, options->largest, options->type, ANY_OWNER, NULL},
            {survey, see_process, see_finding, see_leak}};
        struct error *error = family_read(&survey->family, &reading);
        if (error) {
            destroy(survey);
            return error;
        }
        session->survey = survey;
        session->survey_group = request->group;
        session->destroy_survey = destroy;
    }
    *out = session->survey;
    return NULL;
}

struct error *survey_glance(const struct request *request, struct family *family)
{
    struct session *session = request->session;
    return family_glance(family, &(struct family_request){&session->process, request->group,
                                                          .options = &session->capture});
}

static json_t *describe_member(const struct member *member)
{
    static const char *const states[] = {
        [MEMBER_LEFT_OUT] = "left-out", [MEMBER_EXITED] = "exited", [MEMBER_FAILED] = "failed"};
    json_t *object = json_object();
    put_number(object, "pid", (uint64_t)member->pid);
    put_text(object, "name", member->name);
    if (member->state == MEMBER_READ) {
        why_describe_footprint(&member->footprint, object);
    } else {
        put_text(object, "state", states[member->state]);
        put_text(object, "reason", member->reason);
    }
    return object;
}

void survey_describe(const struct request *request, const struct family *family,
                     struct result *result)
{
    string_list own = result->warnings;
    result->warnings = (string_list){0};
    string_list_merge(&result->warnings, &request->session->warnings);
    result->approximate |=
        family_warn(family, commands_topics(request->command) | result->topics, &result->warnings);
    string_list_merge(&result->warnings, &own);
    string_list_deinit(&own);
    result->program = family->members.items[0].name;
    result->taken = family->taken;
    result_set_capture(result, family->longest_pause / MICROSECOND,
                       capture_method_name(family->method));

    json_t *processes = json_array(), *unread = json_array();
    VECTOR_EACH (member, &family->members)
        json_array_append_new(member->state == MEMBER_READ ? processes : unread,
                              describe_member(member));
    put_text(result->extras, "group", request->group == GROUP_TREE ? "tree" : "cgroup");
    json_object_set_new(result->extras, "processes", processes);
    json_object_set_new(result->extras, "unread_processes", unread);
}

void survey_describe_allocator(const struct survey *survey, bool are_known, struct result *result)
{
    put_text(result->extras, "allocator", get_text(survey->process, "allocator"));
    put_text(result->extras, "allocator_version", get_text(survey->process, "allocator_version"));
    if (!are_known) {
        put_unknown(result->total, "blocks");
        put_unknown(result->total, "bytes");
    }
}

void survey_describe_portions(const struct family *family, const portion_list *portions,
                              bool is_common, json_t *row)
{
    json_t *pids = json_array();
    VECTOR_EACH (portion, portions)
        json_array_append_new(pids, json_integer(family->members.items[portion->member].pid));
    json_object_set_new(row, "pids", pids);
    const struct portion *largest = is_common ? NULL : portions_outlier(portions);
    json_t *outlier = largest ? json_object() : json_null();
    if (largest) {
        put_number(outlier, "pid", (uint64_t)family->members.items[largest->member].pid);
        put_text(outlier, "name", family->members.items[largest->member].name);
        put_number(outlier, "bytes", largest->bytes);
    }
    json_object_set_new(row, "outlier", outlier);
}
