/* The commands that steer the session. */

#include "base/units.h"
#include "inspector/cli/script.h"

struct error *command_refresh(const struct request *request, struct result *result)
{
    (void)result;
    session_drop_snapshot(request->session);
    return NULL;
}

struct error *command_sleep(const struct request *request, struct result *result)
{
    (void)result;
    AUTO_FREE char *text = request_joined_arguments(request);
    uint64_t duration;
    TRY(units_parse_duration(text, &duration));
    return session_wait(request->session, duration);
}

struct error *command_source(const struct request *request, struct result *result)
{
    (void)result;
    return script_run_file(request->session, request->arguments[0]);
}

struct error *command_quit(const struct request *request, struct result *result)
{
    (void)result;
    request->session->finished = true;
    return NULL;
}
