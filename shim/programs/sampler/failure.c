#include "programs/sampler/failure.h"

#include <stdarg.h>
#include <stdio.h>

struct failure failure;

bool fail(const char *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.text, sizeof failure.text, format, arguments);
    va_end(arguments);
    failure.code = code;
    return false;
}
