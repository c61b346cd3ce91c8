/* Uses CUDA first, and then loads the libpython that its argument names. */
#include <dlfcn.h>

#include "program.h"

#define NO_ARGUMENTS 4
#define CALL(result, name, ...) ((result (*)())dlsym(python, #name))(__VA_ARGS__)

static void *python;

static void *launch_for_python(void)
{
    launch(kernel("k"), US);
    return CALL(void *, PyLong_FromLong, 0L);
}

int main(int count, char **arguments)
{
    static struct {
        const char *name;
        void *(*function)(void);
        int flags;
        const char *help;
    } method = {"launch", launch_for_python, NO_ARGUMENTS, NULL};
    use_device(0);
    python = dlopen(arguments[count - 1], RTLD_NOW | RTLD_LOCAL);
    CALL(void, Py_InitializeEx, 0);
    CALL(int, PySys_SetObject, "launch", CALL(void *, PyCFunction_NewEx, &method, NULL, NULL));
    return CALL(int, PyRun_SimpleStringFlags, "import sys\nsys.launch()", NULL);
}
