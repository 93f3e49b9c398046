/*
 * Only the static binary links this file. A static glibc still loads shared libraries to look up
 * user names and character sets, and libdw loads one for debuginfod. Those libraries bring in a
 * second libc of any version, and crash. The functions here replace the ones that would load them.
 */
#include <langinfo.h>
#include <locale.h>
#include <pwd.h>
#include <stdio.h>

#include "inspector/cli/terminal.h"

void *wrap_dlopen(const char *file, int mode) __asm__("__wrap_dlopen");

void *wrap_dlopen(const char *file, int mode)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    (void)mode;
    if (file && strstr(file, "debuginfod") && servers && *servers)
        terminal_message("warning: ",
                         "the static whymem asks no debuginfod server. For more names, "
                         "`save` a snapshot and open it with another build");
    return NULL;
}

/* Users come only from /etc/passwd. readline also looks them up, for "~name". */
static FILE *users;

void endpwent(void)
{
    if (users)
        fclose(users);
    users = NULL;
}

void setpwent(void)
{
    endpwent();
    users = fopen("/etc/passwd", "re");
}

struct passwd *getpwent(void)
{
    return users ? fgetpwent(users) : NULL;
}

static struct passwd *find_user(const char *name, uid_t uid)
{
    struct passwd *user;
    setpwent();
    while ((user = getpwent()) && (name ? strcmp(user->pw_name, name) != 0 : user->pw_uid != uid))
        continue;
    endpwent();
    return user;
}

struct passwd *getpwuid(uid_t uid)
{
    return find_user(NULL, uid);
}

struct passwd *getpwnam(const char *name)
{
    return find_user(name, 0);
}

char *real_setlocale(int category, const char *locale) __asm__("__real_setlocale");
char *wrap_setlocale(int category, const char *locale) __asm__("__wrap_setlocale");

/* Only ASCII and UTF-8 are built in. */
char *wrap_setlocale(int category, const char *locale)
{
    char *name = real_setlocale(category, locale);
    return locale && strcmp(nl_langinfo(CODESET), "UTF-8") != 0 ? real_setlocale(category, "C")
                                                                : name;
}
