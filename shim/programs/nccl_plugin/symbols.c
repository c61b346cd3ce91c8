/* libnccl-profiler.so, which NCCL finds on the library path. It has only the symbols, and the
 * plugin itself is in measure/nccl/.
 *
 * NCCL takes the highest version for which dlsym gives an address. Each symbol is therefore
 * indirect, so that it can be NULL for a version that the program's own plugin lacks. */
#include "measure/nccl/plugin.h"

#define OFFER(version)                                                                             \
    __attribute__((used)) static void (*resolve_##version(void))(void)                             \
    {                                                                                              \
        return (void (*)(void))cushim_nccl_interface(version);                                     \
    }                                                                                              \
    CUSHIM_EXPORT void ncclProfiler_v##version(void) __attribute__((ifunc("resolve_" #version)));

NCCL_VERSIONS(OFFER)

/* As in a proxy, this note keeps the search for the real library from finding us. */
__asm__(".pushsection .note.cushim, \"a\", %note\n"
        ".balign 4\n"
        ".long 7, 0, 1\n"
        ".asciz \"cushim\"\n"
        ".balign 4\n"
        ".popsection");

__attribute__((constructor)) static void load(void)
{
    cushim_nccl_load();
}
