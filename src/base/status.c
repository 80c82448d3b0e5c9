#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static thread_local char last_error[ERROR_TEXT];

void set_error(const char *format, ...)
{
    char text[ERROR_TEXT]; /* an argument may be the previous error */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
}

void set_system_error(const char *action)
{
    set_error("cannot %s: %s", action, strerror(errno));
}

void *or_abort(void *memory)
{
    if (!memory) {
        say("process %d ran out of memory", getpid());
        abort();
    }
    return memory;
}

void say(const char *format, ...)
{
    char text[4 * ERROR_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < ' ') /* quoted user text must not steer the terminal */
            *c = '?';
    fprintf(stderr, "shmcoll: %s\n", text);
}

const char *shmcoll_version(void)
{
    return SHMCOLL_VERSION;
}

const char *shmcoll_last_error(void)
{
    return last_error;
}

const char *shmcoll_status_name(shmcoll_status status)
{
    static const char *const names[] = {
        [SHMCOLL_SUCCESS] = "success",
        [SHMCOLL_ERR_ARGUMENT] = "bad argument",
        [SHMCOLL_ERR_MEMORY] = "out of memory",
        [SHMCOLL_ERR_SYSTEM] = "system error",
        [SHMCOLL_ERR_TIMEOUT] = "timeout",
        [SHMCOLL_ERR_MISMATCH] = "ranks disagree",
        [SHMCOLL_ERR_PROC_FAILED] = "process failed",
        [SHMCOLL_ERR_REVOKED] = "revoked",
        [SHMCOLL_ERR_EXPELLED] = "expelled",
        [SHMCOLL_ERR_INTERRUPTED] = "interrupted",
    };
    return (size_t)status < LENGTH(names) ? names[status] : "unknown status";
}
